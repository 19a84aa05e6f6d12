"""Time the import of a long procedure in each format, and the refusal of bombs.

    python -m benchmarks.documents [PAGES]

The peer is pdfplumber's own `extract_text` and `extract_tables`, which find no structure.
"""

import io
import resource
import sys
import time
import zipfile

from kp_node.sop import extract_by_rules, parse_docx, parse_markdown, parse_pdf
from kp_proto.errors import ValidationError
from tests.node.sop.pdfs import bomb, pdf, stream, text
from tests.node.sop.writing import Draft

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


def as_pdf(pages):
    def page(index):
        drawn = text(f"Line {index}", y=720, size=15, font="F2")
        for number in range(1, STEPS + 1):
            drawn += text(f"{number}. {step(index, number)}", y=710 - 14 * number, size=10)
        for row, cells in enumerate(ROWS):
            for column, cell in enumerate(cells):
                x, y = 72 + 150 * column, 225 - 18 * row
                drawn += text(cell, x + 5, y + 5, 10) + f"{x} {y} 150 18 re S\n".encode()
        return stream(drawn)

    return pdf(*map(page, range(pages)))


def as_word(pages):
    draft = Draft()
    for page in range(pages):
        draft.text(f"Line {page}", bold=True, size=15)
        steps = draft.scheme(("decimal", "%1."))
        for number in range(1, STEPS + 1):
            draft.step("", step(page, number), steps)
        draft.table(*ROWS)
    return draft.content()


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
        ("stream", parse_pdf, pdf(stream(b"", packed=bomb(2000)))),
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
