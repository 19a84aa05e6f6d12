"""Time the import of a long procedure in each format, and the refusal of bombs.

    python -m benchmarks.documents [PAGES]

The peer is pdfplumber's own `extract_text` and `extract_tables`, which find no structure.
"""

import io
import resource
import sys
import time
import zipfile
import zlib

import docx

from kp_node.sop import extract_by_rules, parse_docx, parse_markdown, parse_pdf
from kp_proto.errors import ValidationError

STEPS = 32
ROWS = [
    ("Condition", "Action", "SLA"),
    *((f"Level {n}", f"Call team {n}", f"{n} hours") for n in range(1, 8)),
]


def step(page, number):
    return (
        f"If gauge {page}-{number} reads above its red mark, close the valve "
        f"and tell the shift lead within 5 minutes."
    )


def text(words, x=72, y=700, size=10):
    return f"BT /F {size} Tf {x} {y} Td ({words}) Tj ET\n"


def pdf(streams):
    """A page for each packed stream. The readers rebuild the missing table of offsets."""
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(streams)))
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(streams)}/MediaBox[0 0 612 792]{font}>>".encode(),
    ]
    for packed in streams:
        objects.append(b"<</Type/Page/Parent 2 0 R/Contents %d 0 R>>" % (len(objects) + 2))
        objects.append(b"<</Length %d/Filter/FlateDecode>>stream\n%s\nendstream" % (len(packed), packed))
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % numbered for numbered in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n%%EOF\n"


def as_pdf(pages):
    def page(index):
        drawn = text(f"Line {index}", y=720, size=15)
        for number in range(1, STEPS + 1):
            drawn += text(f"{number}. {step(index, number)}", y=710 - 14 * number)
        for row, cells in enumerate(ROWS):
            for column, cell in enumerate(cells):
                x, y = 72 + 150 * column, 225 - 18 * row
                drawn += text(cell, x + 5, y + 5) + f"{x} {y} 150 18 re S\n"
        return zlib.compress(drawn.encode())

    return pdf([page(index) for index in range(pages)])


def as_word(pages):
    file = docx.Document()
    for page in range(pages):
        file.add_heading(f"Line {page}")
        for number in range(1, STEPS + 1):
            file.add_paragraph(step(page, number), "List Number")
        table = file.add_table(0, 3)
        for row in ROWS:
            for cell, words in zip(table.add_row().cells, row, strict=True):
                cell.text = words
    file.save(saved := io.BytesIO())
    return saved.getvalue()


def as_markdown(pages):
    lines = []
    for page in range(pages):
        lines += ["", f"# Line {page}", *(f"1. {step(page, n)}" for n in range(1, STEPS + 1)), ""]
        lines += ["|".join(row) for row in (ROWS[0], ("---",) * 3, *ROWS[1:])]
    return "\n".join(lines).encode()


def zip_bomb():
    with (
        zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("word/document.xml", "w") as entry,
    ):
        for _ in range(256):
            entry.write(b" " * 2**20)
    return content.getvalue()


def main(pages=100):
    for name, parse, write in (
        ("PDF", parse_pdf, as_pdf),
        ("Word", parse_docx, as_word),
        ("Markdown", parse_markdown, as_markdown),
    ):
        content, start = write(pages), time.perf_counter()
        tree = extract_by_rules(parse(content)).decision_tree
        found = sum(len(node.conditions or {}) for node in tree)
        print(
            f"{name}: {time.perf_counter() - start:.2f} s, {found} of "
            f"{pages * (STEPS + len(ROWS) - 1)} conditions"
        )
        if name == "PDF":
            print(f"PDF reader's peak: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024} MB")
    for name, parse, content in (
        ("zip", parse_docx, zip_bomb()),
        ("stream", parse_pdf, pdf([zlib.compress(b" " * 2**28, 1)])),
    ):
        start = time.perf_counter()
        try:
            parse(content)
        except ValidationError:
            print(f"Refusing a {name} bomb: {time.perf_counter() - start:.3f} s")

    import pdfplumber

    content, start = as_pdf(pages), time.perf_counter()
    for page in pdfplumber.open(io.BytesIO(content)).pages:
        page.extract_text(), page.extract_tables(), page.close()
    print(f"pdfplumber alone: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
