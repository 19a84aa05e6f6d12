"""What a document is called."""

import re

from kp_node.documents.document import Block, Heading, Paragraph, ParseResult, Table
from kp_node.documents.labels import split_label

_NO_TITLE = re.compile(
    r"(?i)^Microsoft Word - |\.(?:docx?|odt|hwpx?|indd|fm|qxd)$|^(?:untitled.*|document\d*|\(anonymous\))$"
)


def title_heading(blocks: list[Block]) -> str | None:
    """The heading that outranks every other, if it is unnumbered and opens the document."""
    headings = sorted((block for block in blocks if isinstance(block, Heading)), key=lambda h: h.level)
    if not headings or headings[0] not in blocks[:6] or split_label(headings[0].text)[0]:
        return None
    return headings[0].text if all(other.level > headings[0].level for other in headings[1:]) else None


def name_of(parsed: ParseResult) -> str:
    """The title on the page or in the file's properties, or else a short first line, or the file's name."""
    first, *others = parsed.blocks
    line = " ".join(first.headers) if isinstance(first, Table) else first.text
    section = isinstance(first, Heading) and any(
        isinstance(b, Heading) and b.level <= first.level for b in others
    )
    short = isinstance(first, Heading | Paragraph) and not section and re.fullmatch(r".{1,99}[^.:]", line)
    stated = title_heading(parsed.blocks) or _NO_TITLE.sub("", parsed.metadata.title or "")
    return stated or (line if short else parsed.file_name or line[:100]) or "Procedure"
