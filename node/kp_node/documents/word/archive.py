"""Open a Word file's zip archive without trusting a size that it declares."""

import io
import zipfile
import zlib
from pathlib import PurePosixPath

from lxml.etree import XMLParser, XMLSyntaxError, fromstring
from lxml.etree import _Element as Element

from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_ARCHIVE_ENTRIES, MAX_PROCEDURE_UNPACKED_BYTES, MAX_XML_TAGS

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")
_BROKEN = "it is broken or not a Word file; open it in Word and save it as .docx"


class WordFile:
    def __init__(self, content: bytes) -> None:
        if content.startswith(_COMPOUND_FILE):
            if "EncryptedPackage".encode("utf-16-le") in content:
                raise ValidationError("it is encrypted; save a copy without the password")
            raise ValidationError("it is a legacy .doc file; open it in Word and save it as .docx")
        try:
            self._roots = _roots(zipfile.ZipFile(io.BytesIO(content)))
            name, self.document = next(part for part in self._roots.items() if part[1].tag == f"{W}document")
        except (
            zipfile.BadZipFile,
            zlib.error,
            XMLSyntaxError,
            EOFError,
            ValueError,
            RuntimeError,
            StopIteration,
        ):
            raise ValidationError(_BROKEN) from None
        links = self._roots.get(name.parent / "_rels" / f"{name.name}.rels", ())
        self.links = {link.get("Id"): link.get("Target", "") for link in links if link.get("TargetMode")}

    def elements(self, *tags: str) -> list[Element]:
        """The parts with one of these tags, and the children of parts."""
        return [e for root in self._roots.values() for e in (root, *root) if e.tag in tags]


def value(element: Element | None, child: str) -> str | None:
    """A child's `val`; "" if the child lacks one, and None if there is no such child."""
    found = None if element is None else next(element.iterchildren(W + child), None)
    return None if found is None else found.get(W + "val", "")


def whole(text: str | None, default: int = 0) -> int:
    return int(text) if text and len(text) < 9 and text.removeprefix("-").isdecimal() else default


def _roots(archive: zipfile.ZipFile) -> dict[PurePosixPath, Element]:
    # The glossary holds Word's building blocks, with styles and numbering of their own.
    files = archive.infolist()
    entries = [e for e in files if e.filename.endswith((".xml", ".rels")) and "glossary/" not in e.filename]
    if len(files) > MAX_ARCHIVE_ENTRIES or sum(e.file_size for e in entries) > MAX_PROCEDURE_UNPACKED_BYTES:
        most = f"{MAX_PROCEDURE_UNPACKED_BYTES:,} bytes or {MAX_ARCHIVE_ENTRIES:,} files"
        raise ValidationError(f"it unpacks to more than {most}, as a zip bomb does")
    parts = {PurePosixPath(entry.filename): _checked(archive, entry) for entry in entries}
    if sum(data.count(b"<") for data in parts.values()) > MAX_XML_TAGS:
        raise ValidationError(f"it has more than {MAX_XML_TAGS:,} XML tags; split it")
    parser = XMLParser(resolve_entities=False, remove_comments=True)
    wanted = (name for name in parts if "customXml" not in name.parts and name.stem != "stylesWithEffects")
    return {name: fromstring(parts[name], parser) for name in wanted if parts[name]}


def _checked(source: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.flag_bits & 1:
        raise ValidationError("it is encrypted; save a copy without the password")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValidationError(_BROKEN)  # Word uses no other, and zipfile unpacks the others without a bound
    with source.open(entry) as file:
        data = file.read(entry.file_size + 1)
    if b"<!DOCTYPE" in data.replace(b"\0", b""):
        raise ValidationError("it declares XML entities, as an entity bomb does and Word never does")
    return data
