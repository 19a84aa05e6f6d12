"""Open a Word file's zip archive without trusting a size that it declares."""

import io
import zipfile
import zlib

from docx.opc.part import Part, XmlPart
from docx.oxml.parser import parse_xml
from docx.package import Package
from lxml.etree import XMLSyntaxError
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
            package = Package.open(_xml_only(content))
            main = package.main_document_part
            self.document = _root(main)
            self.links = {key: link.target_ref for key, link in main.rels.items() if link.is_external}
            self._parts = [
                (link.reltype.rpartition("/")[2], _root(link.target_part))
                for link in [*main.rels.values(), *package.rels.values()]
                if not link.is_external
                and link.target_part is not main
                and link.target_part.partname.ext == "xml"
            ]
        except (
            zipfile.BadZipFile,
            zlib.error,
            XMLSyntaxError,
            EOFError,
            LookupError,
            ValueError,
            RuntimeError,
            AttributeError,
            TypeError,
        ):
            raise ValidationError(_BROKEN) from None
        if self.document.tag != f"{W}document":
            raise ValidationError(_BROKEN)

    def parts(self, *kinds: str) -> list[Element]:
        return [root for kind, root in self._parts if kind in kinds]

    def elements(self, kind: str, tag: str) -> list[Element]:
        return [element for root in self.parts(kind) for element in root.iterchildren(W + tag)]


def value(element: Element | None, child: str) -> str | None:
    """A child's `val`; "" if the child lacks one, and None if there is no such child."""
    found = None if element is None else next(element.iterchildren(W + child), None)
    return None if found is None else found.get(W + "val", "")


def whole(text: str | None, default: int = 0) -> int:
    return int(text) if text and len(text) < 9 and text.removeprefix("-").isdecimal() else default


def _root(part: Part) -> Element:
    return part.element if isinstance(part, XmlPart) else parse_xml(part.blob)


def _xml_only(content: bytes) -> io.BytesIO:
    """A copy for python-docx, which reads every entry whole: the XML checked, everything else emptied."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        entries = {entry.filename: entry for entry in source.infolist()}
        xml = {name: entry for name, entry in entries.items() if name.lower().endswith((".xml", ".rels"))}
        if (
            len(entries) > MAX_ARCHIVE_ENTRIES
            or sum(e.file_size for e in xml.values()) > MAX_PROCEDURE_UNPACKED_BYTES
        ):
            raise ValidationError(
                f"it unpacks to more than {MAX_PROCEDURE_UNPACKED_BYTES:,} bytes or "
                f"{MAX_ARCHIVE_ENTRIES:,} files, "
                "as a zip bomb does"
            )
        tags = 0
        for name, entry in entries.items():
            data = _checked(source, entry) if name in xml else b""
            if (tags := tags + data.count(b"<")) > MAX_XML_TAGS:
                raise ValidationError(f"it has more than {MAX_XML_TAGS:,} XML tags; split it")
            target.writestr(name, data)
    return copy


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
