"""Open a PDF and draw each of its pages."""

import io
from typing import Any

import pdfplumber
from pdfminer.pdfdocument import PDFEncryptionError

from kp_node.documents.document import DocumentMetadata, quoted
from kp_node.documents.outline import check_size
from kp_node.documents.pdf.canvas import UNREADABLE, Canvas, Interpreter, Page
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PAGES, MAX_PDF_MEMORY


def read_pages(content: bytes, warnings: list[str]) -> tuple[list[Page], DocumentMetadata]:
    try:
        return _read_pages(content, warnings)
    except (
        Exception
    ) as error:  # pdfminer raises every kind of error on a damaged file, and pdfplumber wraps some
        causes = [error, *error.args]
    for cause in causes:
        if isinstance(cause, ValidationError):
            raise cause
        if isinstance(cause, PDFEncryptionError):
            raise ValidationError("it is encrypted; save a copy without the password")
        if isinstance(cause, MemoryError):
            raise ValidationError(f"it takes more than {MAX_PDF_MEMORY:,} bytes of memory to read")
    raise ValidationError("it is broken or cut short; export it again")


def _read_pages(content: bytes, warnings: list[str]) -> tuple[list[Page], DocumentMetadata]:
    pdf = pdfplumber.open(io.BytesIO(content))
    if not 0 < len(pdf.pages) <= MAX_PAGES:
        raise ValidationError(
            f"it has more than {MAX_PAGES:,} pages; split it"
            if pdf.pages
            else "it is broken: it has no pages"
        )
    pages, length = [], 0
    for source in pdf.pages:
        page = Page(source.page_number, source.width, source.height)
        canvas = Canvas(pdf.rsrcmgr, page)
        Interpreter(pdf.rsrcmgr, canvas).process_page(source.page_obj)
        warnings += canvas.finish()
        for note in source.annots:
            _annotate(page, note, warnings)
        check_size(0, length := length + sum(len(word.text) for word in page.words))
        pages.append(page)
    if not length:
        raise ValidationError("it has no text layer, so it is probably scanned; run OCR on it first")
    if sum(word.text.count(UNREADABLE) for page in pages for word in page.words) > length / 2:
        raise ValidationError(
            "its fonts do not say which letters they draw; export it again, or run OCR on it"
        )
    title, author = (
        v if isinstance(v := pdf.metadata.get(key), str) else None for key in ("Title", "Author")
    )
    return pages, DocumentMetadata(title, author, len(pages))


def _annotate(page: Page, note: dict[str, Any], warnings: list[str]) -> None:
    if address := note["uri"]:
        linked = [
            word
            for word in page.words
            if note["top"] <= word.baseline - word.size / 3 <= note["bottom"]
            and word.left < note["x1"] - 1
            and word.right > note["x0"] + 1
        ]
        if linked and address.removeprefix("mailto:").rstrip("/") not in "".join(w.text for w in linked):
            for word in page.words:  # A link that wraps has an annotation on each line
                if word.link == address and word.order == linked[0].order - 1:
                    word.link = ""
            linked[-1].link = address
    elif "Dest" not in note["data"] and (text := note["contents"] or note["data"].get("V")):
        shown = (
            text.decode("utf-16" if text.startswith(b"\xfe\xff") else "latin-1", "replace")
            if isinstance(text, bytes)
            else str(text)
        )
        warnings.append(f"Left out a comment or form field on page {page.number}: {quoted(shown)}")
