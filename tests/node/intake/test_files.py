import gzip
import json
import tracemalloc

import pytest

from kp_node.intake import files, records
from kp_node.intake.files import Placed, read_units
from kp_node.intake.records import Rejection


def log(id_, text="Héllo {[", **more):
    return {"id": id_, "messages": [{"role": "user", "content": text}, {"role": "assistant"}], **more}


def line(id_, **more):
    return json.dumps(log(id_, **more), ensure_ascii=False).encode()


@pytest.fixture
def read(tmp_path):
    def read(data):
        path = tmp_path / "runs.txt"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return list(read_units(path))

    return read


def places(found):
    return [
        (item.entry.unit.x_conversation_id if isinstance(item, Placed) else None, item.line) for item in found
    ]


LOGS = [log("a"), log("b"), log("c")]
A, B, C = (line(id_) for id_ in "abc")


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"\n".join([A, B, C]), [1, 2, 3]),
        (b"\xef\xbb\xbf\r\n%s\r\n  \r\n\xef\xbb\xbf%s\r\n%s\r\n\0\0" % (A, B, C), [2, 4, 5]),
        (b"%s,\n%s,\n%s,\n" % (A, B, C), [1, 2, 3]),
        (b"%s\n[%s, %s]\n" % (A, B, C), [1, 2, 2]),
        (b"%s%s%s\n" % (A, B, C), [1, 1, 1]),
        (b'{"data": [%s, %s, %s]}' % (A, B, C), [1, 1, 1]),
        (b"\xef\xbb\xbf[\r\n%s,\r\n%s,\r\n%s,\r\n]" % (A, B, C), [2, 3, 4]),
        (json.dumps(LOGS), [1, 1, 1]),
        (json.dumps(LOGS, indent=2), [2, 14, 26]),
        (json.dumps(LOGS, indent=0), [2, 14, 26]),
        ("\n".join(json.dumps(one, indent="\t") for one in LOGS), [1, 13, 25]),
    ],
)
def test_every_layout_gives_the_same_units(read, data, lines):
    found = read(data)
    assert places(found) == list(zip("abc", lines, strict=True))
    assert [item.entry.unit.id for item in found] == [item.entry.unit.id for item in read(json.dumps(LOGS))]


@pytest.mark.parametrize(
    ("data", "count"), [(b"", 0), (b"[]\n", 0), (A, 1), (json.dumps(log(1), indent=1), 1)]
)
def test_short_files(read, data, count):
    assert [type(item) for item in read(data)] == [Placed] * count


BAD = {
    "cut in a string": (B[:20], "", "not valid JSON"),
    "cut in a list": (B[:-2], "", "not valid JSON"),
    "stray brace": (B + b', "privacy_level": "private"}', "", "not valid JSON"),
    "latin-1": (B.replace("é".encode(), b"\xe9"), "", "UTF-8"),
    "NaN": (line("b", score=[float("nan")]), "score.0", "NaN"),
    "overflow": (B[:-1] + b', "n": 1e999}', "n", "Infinity"),
    "long number": (B[:-1] + b', "n": ' + b"9" * 5000 + b"}", "", "digits"),
    "deep": (B[:-1] + b', "n": ' + b"[" * 100 + b"]" * 100 + b"}", "", "nested"),
    "very deep": (B[:-1] + b', "n": ' + b"[" * 10**6 + b"}", "", "nested"),
    "repeated key": (
        B[:-1] + b', "metadata": {"privacy_level": "private", "privacy_level": "aggregated"}}',
        "metadata.privacy_level",
        "twice",
    ),
    "repeated holder": (
        line("b", metadata={"visibility": "org"})[:-1] + b', "metadata": {}}',
        "metadata",
        "twice",
    ),
    "wrong field": (line("b", success="yes"), "success", "true, false or null"),
    "wrong unit": (b'{"@type": "Trace"}', "@type", "ReasoningTrace"),
    "no object": (b"null", "", "no known format"),
    "unknown format": (b'{"prompt": "hi"}', "", "no known format"),
}
BREAKING = ("cut in a string", "cut in a list", "stray brace", "latin-1", "long number", "very deep")


@pytest.mark.slow
@pytest.mark.parametrize("fault", BAD)
@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize(
    ("layout", "lines"),
    [(b"%s\n%s\n%s\n", [1, 2, 3]), (b"[\n %s,\n %s,\n %s\n]", [2, 3, 4]), (b"[%s, %s, %s]", [1, 1, 1])],
)
def test_a_bad_record_costs_no_other_unless_it_breaks_an_array(read, fault, position, layout, lines):
    data, field, cause = BAD[fault]
    parts = [A, C]
    parts.insert(position, data)
    found = read(layout % tuple(parts))
    kept = [id_ for id_, _ in places(found) if id_]
    (rejection,) = (item for item in found if isinstance(item, Rejection))
    if layout.startswith(b"[") and fault in BREAKING:
        assert kept == ([] if fault == "latin-1" else ["a", "c"][:position])
        assert cause in rejection.message
        return
    assert kept == ["a", "c"]
    assert (rejection.line, rejection.field) == (lines[position], field)
    assert cause in rejection.message


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_no_lost_character_loosens_a_record_or_passes_in_silence(read, indent):
    logs = [log("a"), log("b", privacy_level="private"), log("c"), log("d")]
    text = json.dumps(logs, indent=indent)
    for at in range(text.index('"b"'), text.index("}", text.index("private")) + 1):
        if text[at] in '{}[]",:':
            found = read(text[:at] + text[at + 1 :])
            units = {
                item.entry.unit.x_conversation_id: item.entry.unit
                for item in found
                if isinstance(item, Placed)
            }
            assert "a" in units, at
            assert len(units) == len(logs) or isinstance(found[-1], Rejection), at
            assert "b" not in units or not units["b"].metadata.x_policy_inherited, at


def test_syntax_error_in_a_long_record_names_its_own_line(read):
    text = json.dumps(LOGS, indent=2).replace('"id": "b"', '"id": b')
    assert places(read(text)) == [("a", 2), (None, 15)]


def test_a_record_is_told_from_others_on_its_line(read):
    assert read(json.dumps([log("a"), log("b", success=1)]))[1].message.endswith("(record 2 on this line)")


def test_array_cut_between_records_is_reported(read):
    assert places(read(b"[\n%s,\n%s,\n" % (A, B))) == [("a", 2), ("b", 3), (None, 4)]


@pytest.mark.parametrize("written", [rb"a\u0000b", b"a\0b", rb"a\ud83db", rb"a\uDC00b"])
def test_unstorable_characters_are_replaced(read, written):
    (found,) = read(line("a", text=r"TEXT").replace(b"TEXT", written + rb"\ud83d\ude00"))
    assert json.loads(found.entry.unit.to_json())["steps"][0]["content"] == "a\ufffdb😀"


@pytest.mark.slow
def test_large_output_is_kept_whole(read):
    text = 'x"\n' * 2_000_000
    (found,) = read(json.dumps([{"messages": [{"role": "tool", "content": text}]}]))
    assert found.entry.unit.steps[0].content == text


@pytest.mark.parametrize("layout", [b"%s\n%s\n%s\n", b"[%s,\n%s,\n%s]"])
def test_record_over_the_limit(read, monkeypatch, layout):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 1000)
    large = line("b", text="x" * 5000)
    assert places(read(layout % (A, large, C))) == [("a", 1), (None, 2), ("c", 3)]
    assert places(read(layout % (large, A, C))) == [(None, 1), ("a", 2), ("c", 3)]


def test_document_limit_does_not_apply_to_json_lines(read, monkeypatch):
    monkeypatch.setattr(records, "MAX_DOCUMENT_BYTES", 200)
    assert places(read(json.dumps(LOGS))) == [(None, 0)]
    assert places(read(b"\n".join([A, B, C]))) == [("a", 1), ("b", 2), ("c", 3)]


@pytest.mark.slow
def test_json_lines_are_streamed(tmp_path):
    path = tmp_path / "runs.jsonl"
    path.write_bytes((line("a", text="x" * 10_000) + b"\n") * 1000)
    tracemalloc.start()
    try:
        assert sum(isinstance(item, Placed) for item in read_units(path)) == 1000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_utf16_gets_one_message(read, encoding):
    (found,) = read(json.dumps(LOGS, indent=1).encode(encoding))
    assert "save the file as UTF-8" in found.message


def test_unreadable_files_get_one_message(read, tmp_path):
    assert "unpack it" in read(gzip.compress(gzip.compress(A)))[0].message
    assert places(read_units(tmp_path / "absent")) == places(read_units(tmp_path)) == [(None, 0)]


def test_exported_units_load_beside_chat_logs(read):
    unit = read(A)[0].entry.unit
    exported, _ = read(unit.to_json().encode() + b"\n" + B)
    assert exported.entry.unit.content_digest() == unit.content_digest()


def test_rejection_is_one_printable_line():
    assert str(Rejection("f.json", 3, "a\n\x1b", "wrong")) == "f.json:3: a\\n\\x1b: wrong"


def test_gzip_gives_the_plain_files_units(read):
    members = gzip.compress(A + b"\n") + gzip.compress(B + b"\n" + C)
    assert places(read(members)) == [("a", 1), ("b", 2), ("c", 3)]


def test_gzip_cut_short_keeps_its_whole_records(read):
    *found, last = read(gzip.compress(b"\n".join([A, B, C, b""]))[:-4])
    assert places(found) == [("a", 1), ("b", 2), ("c", 3)]
    assert "cut short" in last.message


def test_gzip_with_a_wrong_checksum_gives_no_altered_record(read):
    (found,) = read(gzip.compress(A + b"\n" + B, compresslevel=0).replace(b'"b"', b'"x"'))
    assert "damaged" in found.message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "filling", "cause"),
    [(b"", b"\0", "over 32 MiB"), (b"[", b" ", "JSON over"), (A + b"\n" + B, b"\n", "blank")],
)
def test_a_gzip_bomb_meets_a_limit(read, start, filling, cause):
    assert cause in read(gzip.compress(start) + gzip.compress(filling * 2**20, 1) * 2048)[-1].message


@pytest.mark.slow
def test_a_file_of_nothing_but_bad_records_is_given_up(read):
    found = read(b'{"messages": 1}\n' * 100_000)
    assert len(found) == files.MAX_BAD_RUN + 1
    assert "the rest is not read" in found[-1].message
