"""The process that `read_confined` starts: a PDF on standard input, a REPLY on standard output."""

import re
import resource
import sys
import zlib
from contextlib import suppress

import pypdfium2
from pypdfium2 import raw

from kp_node.documents.document import DocumentMetadata
from kp_node.documents.outline import check_size
from kp_node.documents.pdf.confinement import REPLY, Reading
from kp_node.documents.pdf.layout import regions_of
from kp_node.documents.pdf.page import UNREADABLE, PdfPage
from kp_node.documents.pdf.prose import pieces_of
from kp_proto import limits
from kp_proto.errors import ValidationError


def read(content: bytes) -> Reading:
    _check_streams(content)
    pdf = pypdfium2.PdfDocument(content)
    if len(pdf) > limits.MAX_PAGES:
        raise ValidationError(f"it has more than {limits.MAX_PAGES:,} pages; split it")
    regions, warnings, length, unreadable = [], [], 0, 0
    for number, source in enumerate(pdf, 1):
        page = PdfPage(source, number)
        text = "".join(word.text for word in page.words)
        length, unreadable = length + len(text), unreadable + text.count(UNREADABLE)
        check_size(0, length)
        regions += regions_of(page)
        warnings += page.warnings
        source.close()
    if not length:
        raise ValidationError("it has no text layer, so it is probably scanned; run OCR on it first")
    if unreadable > length / 2:
        raise ValidationError("its fonts do not say which letters they draw; export it again, or run OCR")
    metadata = DocumentMetadata(pdf.get_metadata_value("Title"), pdf.get_metadata_value("Author"), len(pdf))
    return pieces_of(regions, len(pdf), warnings), metadata, warnings


def _check_streams(content: bytes) -> None:
    """PDFium unpacks a stream of any size, and silently takes a damaged one for a shorter one."""
    room = limits.MAX_PROCEDURE_UNPACKED_BYTES
    for part in [] if b"/Encrypt" in content else content.split(b"endstream"):
        head, *packed = re.split(rb">>\s{0,9}stream\r?\n", part, maxsplit=1)
        head = head.rpartition(b" obj")[2]
        if packed and re.search(rb"/Filter[\s\[]*/Fl", head) and not re.search(rb"/(Image|Embedded)", head):
            is_page = not re.search(rb"/(Length1|Subtype|Type|N)\b", head)
            most = min(room, limits.MAX_PAGE_BYTES) if is_page else room
            size = len(zlib.decompressobj().decompress(packed[0].strip(b"\r\n"), most + 1))
            if size > most:
                raise ValidationError(f"a part unpacks to more than {most:,} bytes, as a stream bomb does")
            room -= size


if __name__ == "__main__":
    for kind, limit in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, limits.MAX_PDF_SECONDS + 1),  # Ends this process even if its parent is gone
        (resource.RLIMIT_AS, limits.MAX_PDF_MEMORY),
    ):
        with suppress(ValueError):  # The limit in force is lower already
            resource.setrlimit(kind, (limit, limit))
    reply: Reading | str
    try:
        reply = read(sys.stdin.buffer.read())
    except ValidationError as error:
        reply = str(error)
    except (pypdfium2.PdfiumError, zlib.error) as error:
        reply = "it is broken or cut short; export it again"
        if getattr(error, "err_code", None) in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            reply = "it is encrypted; save a copy without the password"
    sys.stdout.buffer.write(REPLY.dump_json(reply))
