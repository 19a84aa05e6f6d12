"""Write the sample documents again: `python -m tests.node.sop.make_documents [NAME…]`.

It needs LibreOffice Writer and the Nanum fonts. The tests need only its output.
"""

import inspect
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import docx
from docx.oxml.ns import qn
from lxml.etree import strip_elements, strip_tags

from tests.node.sop import english, korean, unusual

FOLDER = Path(__file__).with_name("documents")
SAVED_BY_LIBREOFFICE = {"refunds", "onboarding", "complaints_ko", "alarm_codes"}


def convert(files, extension, folder):
    with tempfile.TemporaryDirectory() as profile:
        options = [f"-env:UserInstallation={Path(profile).as_uri()}", "--headless", "--outdir", folder]
        command = ["soffice", *options[:2], "--convert-to", extension, *options[2:], *files]
        subprocess.run(command, check=True, capture_output=True, timeout=300)


def accepted(path, folder):
    """A copy with its tracked changes accepted, as an author does before making the PDF."""
    file = docx.Document(path)
    strip_elements(file.element, qn("w:del"))
    strip_tags(file.element, qn("w:ins"))
    file.save(copy := Path(folder, path.name))
    return copy


def shrink(path):
    """Empty the parts of python-docx's template that no reader looks at."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            unused = name.endswith(("stylesWithEffects.xml", "thumbnail.jpeg"))
            archive.writestr(name, b"<unused/>" if unused else content)


def main(names):
    writers = {
        name: writer
        for module in (english, korean, unusual)
        for name, writer in inspect.getmembers(module, inspect.isfunction)
        if writer.__module__ == module.__name__ and not name.startswith("_") and name in (names or [name])
    }
    for name, writer in writers.items():
        draft = writer()
        (FOLDER / f"{name}.docx").write_bytes(draft.content())
        (FOLDER / f"{name}.json").write_text(json.dumps(draft.expected, ensure_ascii=False) + "\n", "utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        convert([accepted(FOLDER / f"{name}.docx", scratch) for name in writers], "pdf", FOLDER)
        if resaved := sorted(SAVED_BY_LIBREOFFICE & writers.keys()):
            convert([FOLDER / f"{name}.docx" for name in resaved], "docx:MS Word 2007 XML", scratch)
        for name in resaved:
            (FOLDER / f"{name}.libreoffice.docx").write_bytes(Path(scratch, f"{name}.docx").read_bytes())
    for name in writers:
        shrink(FOLDER / f"{name}.docx")


if __name__ == "__main__":
    main(sys.argv[1:])
