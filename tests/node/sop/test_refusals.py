"""Files that cannot be read say why, and whatever is left out of a readable one is listed."""

import io
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kp_node.sop import parse_document, parse_docx, parse_markdown, parse_pdf
from kp_proto.errors import ValidationError
from tests.node.sop.pdfs import bomb, pdf, stream, text

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).with_name("documents")
WORD = (FOLDER / "refunds.libreoffice.docx").read_bytes()
PRINTED = (FOLDER / "refunds.pdf").read_bytes()
COMPOUND = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504)
ENTITIES = '<!DOCTYPE d [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;">]><d>&b;</d>'
PASSWORD = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>/ID[<00><00>]"


def edited(change, name="word/document.xml"):
    with zipfile.ZipFile(io.BytesIO(WORD)) as source, zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        for entry in source.namelist():
            content = change(source.read(entry)) if entry == name else source.read(entry)
            target.writestr(entry, content, zipfile.ZIP_DEFLATED, 1)
    return copy.getvalue()


def understated():
    size = 2**26
    return edited(lambda _: b" " * size).replace(size.to_bytes(4, "little"), (100).to_bytes(4, "little"))


REFUSED = {
    "zip bomb": (parse_docx, lambda: edited(lambda _: b" " * 2**26), "zip bomb"),
    "zip bomb that understates its size": (parse_docx, understated, "broken"),
    "tag bomb": (parse_docx, lambda: edited(lambda _: b"<a/>" * 2_100_000), "XML tags"),
    "entities": (parse_docx, lambda: edited(lambda _: ENTITIES.encode()), "entity bomb"),
    "UTF-16 entities": (parse_docx, lambda: edited(lambda _: ENTITIES.encode("utf-16")), "entity bomb"),
    "legacy Word": (parse_docx, lambda: COMPOUND, r"legacy \.doc"),
    "encrypted Word": (parse_docx, lambda: COMPOUND + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
    "half a Word file": (parse_docx, lambda: WORD[: len(WORD) // 2], "broken"),
    "half its XML": (parse_docx, lambda: edited(lambda xml: xml[: len(xml) // 2]), "broken"),
    "empty": (parse_docx, lambda: b"", "empty"),
    "stream bomb": (parse_pdf, lambda: pdf(stream(b"", packed=bomb(2000))), "stream bomb"),
    "page bomb": (parse_pdf, lambda: pdf(stream(b"", packed=bomb(20))), "stream bomb"),
    "drawings that multiply": (
        parse_pdf,
        lambda: pdf(stream(b"/X0 Do"), drawings=[b"/X%d Do " % (n + 1) * 9 for n in range(9)] + [b""]),
        "drawings",
    ),
    "too many drawings": (parse_pdf, lambda: pdf(stream(text("A") + b"/Im Do " * 2001)), "2,000 drawings"),
    "scan": (parse_pdf, lambda: pdf(stream(b"/Im Do")), "scanned"),
    "encrypted PDF": (parse_pdf, lambda: pdf(stream(text("Secret")), trailer=PASSWORD), "encrypted"),
    "half a PDF": (parse_pdf, lambda: PRINTED[: len(PRINTED) // 2], "broken"),
    "damaged page": (parse_pdf, lambda: pdf(stream(text("A")), stream(b"", packed=b"damaged")), "broken"),
    "not a PDF": (parse_pdf, lambda: WORD, "not a PDF"),
    "not UTF-8": (parse_markdown, lambda: "# A\n절차".encode("cp949"), "line 2: this is not UTF-8"),
    "deep quotations": (parse_markdown, lambda: b">" * 200 + b" text", "nested too deeply"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusal_names_the_cause(case):
    parse, content, cause = REFUSED[case]
    with pytest.raises(ValidationError, match=cause):
        parse(content())


@pytest.mark.parametrize(("name", "cause"), [("gone.pdf", "No such file"), ("sheet.xlsx", "not a .docx")])
def test_refusal_names_the_file(tmp_path, name, cause):
    with pytest.raises(ValidationError, match=f"{name}: {cause}"):
        parse_document(tmp_path / name)


def test_what_a_pdf_hides_or_only_pictures_is_listed():
    unseen = (
        b"q 1 g "
        + text("white", y=650)
        + b"Q "
        + text("tiny", y=600, size=1)
        + b"3 Tr "
        + text("unpainted", y=550)
    )
    scans = stream(b"/Im Do"), stream(b"/Im Do 3 Tr " + text("2. Close it."))
    parsed = parse_pdf(pdf(stream(b"/Im Do " + text("1. Open it.")), stream(text("Wait.") + unseen), *scans))
    assert parsed.text == "1. Open it.\n\nWait.\n\n2. Close it."
    assert parsed.metadata.page_count == 4
    assert parsed.warnings == [
        "Left out 1 picture(s) on page 1",
        "Left out hidden text on page 2: “white tiny unpainted”",
        "Left out page 3: it has no text layer, so it is blank or scanned",
        "Page 4 is a scan, read from its OCR text; check it against the picture",
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(["word/document.xml", "word/numbering.xml", "[Content_Types].xml"]), st.data())
def test_a_damaged_word_file_is_read_or_refused(name, data):
    def change(xml):
        parts = xml.split(b'"')
        for place in data.draw(st.lists(st.integers(2, len(parts) // 2 - 1), max_size=30)):
            parts[2 * place + 1] = data.draw(st.sampled_from([b"", b"-1", b"99999999", b"x", b"1.5"]))
        return b'"'.join(parts)

    with suppress(ValidationError):
        assert "Confirm who is calling." in parse_docx(edited(change, name)).text


def test_the_package_imports_no_format_library_until_it_is_used():
    code = "import sys, kp_node.sop; print({'docx', 'pdfplumber', 'pypdfium2', 'lxml'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
