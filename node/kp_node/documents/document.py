"""A parsed document: its blocks in reading order, whatever format they came from."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from kp_proto.errors import ValidationError

BULLET = "•"


@dataclass(frozen=True)
class Heading:
    text: str
    """With its number, if it has one."""
    level: int


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class ListItem:
    text: str
    label: str
    """The number as a reader sees it ("3.", "가.", "Step 2:"), or BULLET."""
    depth: int = 0


@dataclass(frozen=True)
class Table:
    """Every row is as wide as `headers`. A cell merged downwards is repeated in each of its rows."""

    headers: list[str]
    rows: list[list[str]]


Block = Heading | Paragraph | ListItem | Table


@dataclass(frozen=True)
class Section:
    heading: str
    """Empty for the text before the first heading."""
    content: str
    level: int


@dataclass(frozen=True)
class DocumentMetadata:
    title: str | None = None
    author: str | None = None
    page_count: int | None = None


@dataclass(frozen=True)
class ParseResult:
    blocks: list[Block]
    metadata: DocumentMetadata = DocumentMetadata()
    warnings: list[str] = field(default_factory=list)
    """What the file holds and `blocks` does not."""
    file_name: str = field(default="", compare=False)

    @property
    def text(self) -> str:
        """The whole document as Markdown."""
        return _joined(self.blocks)

    @property
    def sections(self) -> list[Section]:
        return [
            Section(first.text, _joined(rest), first.level)
            if isinstance(first, Heading)
            else Section("", _joined([first, *rest]), 1)
            for first, *rest in self._by_section()
        ]

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table)]

    def to_dict(self) -> dict[str, Any]:
        """The protocol's ParseResult, under its wire names."""
        about = self.metadata
        metadata = {"title": about.title, "author": about.author, "pageCount": about.page_count}
        return {
            "text": self.text,
            "sections": [asdict(section) for section in self.sections],
            "tables": [asdict(table) for table in self.tables],
            "metadata": {key: value for key, value in metadata.items() if value is not None},
        }

    def markdown_parts(self, max_length: int) -> list[str]:
        """The document in parts of at most `max_length` characters, cut between sections.

        A longer section is cut between blocks, rows or words; its heading and table headers are repeated.
        """
        if max_length < 100:
            raise ValidationError("a part must have room for at least 100 characters")
        pieces = [piece for section in self._by_section() for piece in _pieces(section, max_length)]
        return _packed(pieces, "\n\n", max_length)

    def _by_section(self) -> list[list[Block]]:
        sections: list[list[Block]] = []
        for block in self.blocks:
            if isinstance(block, Heading) or not sections:
                sections.append([])
            sections[-1].append(block)
        return sections


def quoted(text: str) -> str:
    """Enough of a text, in a warning, to find it in the document."""
    text = " ".join(text.split())
    return f"“{text}”" if len(text) <= 200 else f"“{text[:200]}…”"


def hides(shown: str, address: str) -> bool:
    """Whether a link's text does not show where it leads."""
    return re.sub(r"^mailto:|^https?://|/$", "", address) not in shown


def squashed(text: str) -> str:
    """Letters and digits alone, for comparing texts whatever their case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def _markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {text}"
        case ListItem(text, label, depth):
            return f"{'    ' * depth}{'-' if label == BULLET else label} {text}"
        case Table(headers, rows):
            lines = [headers, ["---"] * len(headers), *rows]
            return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in line) + " |" for line in lines)
        case Paragraph(text):
            return text


def _joined(blocks: list[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks))


def _pieces(section: list[Block], room: int) -> list[str]:
    if len(whole := _joined(section)) <= room:
        return [whole]
    heading = _markdown(section[0]) + "\n\n"
    if isinstance(section[0], Heading) and len(heading) < room // 3:
        section, room = section[1:], room - len(heading)
    else:
        heading = ""
    cut = [piece for block in section for piece in _cut(block, room)]
    return [heading + piece for piece in _packed(cut, "\n\n", room)]


def _cut(block: Block, room: int) -> Iterator[str]:
    text = _markdown(block)
    if isinstance(block, Table) and block.rows:
        names, rule, *rows = text.split("\n")
        header = f"{names}\n{rule}\n"
        if len(header) + max(map(len, rows)) <= room:
            yield from (header + part for part in _packed(rows, "\n", room - len(header)))
            return
    yield from re.findall(rf"(?s).{{1,{room}}}(?=\s|\Z)|.{{{room}}}", text)


def _packed(pieces: list[str], separator: str, room: int) -> list[str]:
    parts: list[list[str]] = []
    used = room
    for piece in pieces:
        used += len(separator) + len(piece)
        if used > room:
            parts.append([])
            used = len(piece)
        parts[-1].append(piece)
    return [separator.join(part) for part in parts]
