import gzip
import json
import tracemalloc
from random import Random

import pytest

from kp_node.intake import files, records, streams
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
    return [(item.unit.x_conversation_id if isinstance(item, Placed) else None, item.line) for item in found]


LOGS = [log("a"), log("b"), log("c")]
A, B, C = (line(id_) for id_ in "abc")


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"\n".join([A, B, C]), [1, 2, 3]),
        (b"\xef\xbb\xbf\r\n%s\r\n  \r\n\xef\xbb\xbf%s\r\n%s\r\n\0\0" % (A, B, C), [2, 4, 5]),
        (b"%s,\n%s,\n%s,\n" % (A, B, C), [1, 2, 3]),
        (b"%s\n[%s, %s]\n" % (A, B, C), [1, 2, 2]),
        (b"%s\n%s%s\n" % (A, B, C), [1, 2, 2]),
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
    assert [item.unit.id for item in found] == [item.unit.id for item in read(json.dumps(LOGS))]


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
    "no object": (b"null", "", "JSON object"),
    "unknown format": (b'{"prompt": "hi"}', "", "neither"),
}


@pytest.mark.parametrize("fault", BAD)
@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize(
    ("layout", "lines"),
    [(b"%s\n%s\n%s\n", [1, 2, 3]), (b"[\n %s,\n %s,\n %s\n]", [2, 3, 4]), (b"[%s, %s, %s]", [1, 1, 1])],
)
def test_a_bad_record_costs_no_other(read, fault, position, layout, lines):
    data, field, cause = BAD[fault]
    parts = [A, C]
    parts.insert(position, data)
    found = read(layout % tuple(parts))
    assert [id_ for id_, _ in places(found) if id_] == ["a", "c"]
    (rejection,) = (item for item in found if isinstance(item, Rejection))
    assert (rejection.line, rejection.field) == (lines[position], field)
    assert cause in rejection.message


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_no_lost_character_loosens_a_record_or_costs_a_later_one(read, indent):
    logs = [log("a"), log("b", privacy_level="private"), log("c"), log("d")]
    text = json.dumps(logs, indent=indent)
    for at in range(text.index('"b"'), text.index("}", text.index("private")) + 1):
        if text[at] in '{}[]",:':
            found = read(text[:at] + text[at + 1 :])
            units = {item.unit.x_conversation_id: item.unit for item in found if isinstance(item, Placed)}
            assert {"a", "c", "d"} <= set(units), at
            assert not units["b"].metadata.x_policy_inherited if "b" in units else len(found) > 3


def test_syntax_error_in_a_long_record_names_its_own_line(read):
    text = json.dumps(LOGS, indent=2).replace('"id": "b"', '"id": b')
    assert places(read(text)) == [("a", 2), (None, 15), ("c", 26)]


def test_a_record_is_told_from_others_on_its_line(read):
    assert read(json.dumps([log("a"), log("b", success=1)]))[1].message.endswith("(record 2 on this line)")


def test_array_cut_between_records_is_reported(read):
    assert places(read(b"[\n%s,\n%s,\n" % (A, B))) == [("a", 2), ("b", 3), (None, 3)]


def test_many_unclosed_records(read):
    found = read(b"[\n" + (B[:-2] + b",\n" + A + b",\n") * 500 + C + b"]")
    assert [id_ for id_, _ in places(found)] == [None, "a"] * 500 + ["c"]


@pytest.mark.parametrize("written", [rb"a\u0000b", b"a\0b", rb"a\ud83db", rb"a\uDC00b"])
def test_unstorable_characters_are_replaced(read, written):
    (found,) = read(line("a", text=r"TEXT").replace(b"TEXT", written + rb"\ud83d\ude00"))
    assert json.loads(found.unit.to_json())["steps"][0]["content"] == "a\ufffdb😀"


def test_large_output_is_kept_whole(read):
    text = 'x"\n' * 2_000_000
    (found,) = read(json.dumps([{"messages": [{"role": "tool", "content": text}]}]))
    assert found.unit.steps[0].content == text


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


def test_json_lines_are_streamed(tmp_path):
    path = tmp_path / "runs.jsonl"
    path.write_bytes((line("a", text="x" * 10_000) + b"\n") * 1000)
    tracemalloc.start()
    try:
        assert sum(isinstance(item, Placed) for item in read_units(path)) == 1000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_gets_one_message(read, encoding):
    (found,) = read(json.dumps(LOGS, indent=1).encode(encoding))
    assert str(found).endswith("runs.txt: the file is UTF-16; save it as UTF-8")


def test_unreadable_files_get_one_message(read, tmp_path):
    assert "unpack it" in read(gzip.compress(gzip.compress(A)))[0].message
    assert places(read_units(tmp_path / "absent")) == places(read_units(tmp_path)) == [(None, 0)]


def test_exported_units_load_beside_chat_logs(read):
    unit = read(A)[0].unit
    exported, _ = read(unit.to_json().encode() + b"\n" + B)
    assert exported.unit.content_digest() == unit.content_digest()


def test_rejection_is_one_printable_line():
    assert str(Rejection("f.json", 3, "a\n\x1b", "wrong")) == "f.json:3: a\\n\\x1b: wrong"


def test_gzip_gives_the_plain_files_units(read):
    members = gzip.compress(A + b"\n") + gzip.compress(B + b"\n" + C)
    assert places(read(members)) == [("a", 1), ("b", 2), ("c", 3)]


def test_gzip_cut_short_keeps_its_whole_records(read):
    *found, last = read(gzip.compress(b"\n".join([A, B, C]))[:-4])
    assert places(found) == [("a", 1), ("b", 2), ("c", 3)]
    assert "cut short" in last.message


def test_gzip_with_a_wrong_checksum_gives_no_altered_record(read):
    (found,) = read(gzip.compress(A + b"\n" + B, compresslevel=0).replace(b'"b"', b'"x"'))
    assert "damaged" in found.message


@pytest.mark.parametrize("filling", [b"\0", b"\n", b"[", b"{}\n"])
def test_a_gzip_bomb_is_refused_in_bounded_memory(read, filling):
    bomb = gzip.compress(filling * 2**20) * 4096
    tracemalloc.start()
    try:
        (found,) = read(bomb)
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()
    assert "gzip bomb" in found.message


@pytest.mark.parametrize(
    ("start", "filling", "cause"),
    [(b"", b"\0", "no end"), (b"[", b" ", "JSON over"), (A + b"\n" + B, b"\n", "blank")],
)
def test_a_loosely_packed_bomb_meets_another_limit(read, start, filling, cause):
    assert cause in read(gzip.compress(start) + gzip.compress(filling * 2**20, 1) * 2048)[-1].message


def test_honest_gzip_may_be_larger_than_any_bomb_is_allowed(read, monkeypatch):
    monkeypatch.setattr(streams, "MAX_UNPACKED_BYTES", 2**20)
    random = Random(0)
    lines = b"".join(line(number, text=random.randbytes(5000).hex()) + b"\n" for number in range(400))
    assert [type(item) for item in read(gzip.compress(lines, 1))] == [Placed] * 400


def test_a_file_of_nothing_but_bad_records_is_given_up(read):
    found = read(b"{}\n" * 100_000)
    assert len(found) == files.MAX_BAD_RUN + 1
    assert "the rest is not read" in found[-1].message
