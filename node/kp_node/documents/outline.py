"""From paragraphs as they look to blocks as they are meant.

Every format passes through here, which is why a Word file and its PDF come out alike.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest

from kp_node.documents.document import (
    BULLET,
    Block,
    DocumentMetadata,
    Heading,
    ListItem,
    Paragraph,
    ParseResult,
    Table,
    quoted,
    squashed,
)
from kp_node.documents.labels import Position, positions, split_label
from kp_node.documents.tables import has_numbered_rows
from kp_node.documents.titles import title_heading
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PROCEDURE_LENGTH, MAX_PROCEDURE_PARAGRAPHS, MAX_TABLE_COLUMNS

PAGE_REFERENCE = re.compile(r"(?:(?:[.·…] ?){4}|\t)\s{0,4}\d{1,4}$")
_CONTENTS = {"contents", "tableofcontents", "목차", "차례"}
_DIVISION = re.compile(r"제\s*\d+\s*[편장절]")
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u2060\ufeff\ud800-\udfff]")
_TITLE = re.compile(r"(?!.*(?:://|@|www\.))(?=.*[^\W\d]{2}).{1,100}")
_SAME_INDENT = 8  # points; numbers set flush right start a digit apart


@dataclass
class Passage:
    """A paragraph as it is set on the page."""

    text: str
    label: str = ""
    indent: float = 0
    size: float = 0
    bold: bool = False
    level: int | None = None
    """The heading level that the file declares; 0 for a title."""
    in_contents: bool = False
    literal: bool = False
    """Code or a footnote, which is never a heading or a step."""


Grid = list[list[str]]
Piece = Passage | Grid


def outline(pieces: list[Piece], metadata: DocumentMetadata, warnings: list[str]) -> ParseResult:
    _check_size(pieces)
    pieces = [_labelled(piece) if isinstance(piece, Passage) else piece for piece in pieces]
    pieces = [piece for piece in pieces if not isinstance(piece, Passage) or piece.text or piece.label]
    pieces = list(_with_tabbed_tables(_unbroken(_without_contents(pieces, warnings))))
    levels = _heading_levels(pieces)
    blocks: list[Block] = []
    lists = _OpenLists()
    for piece in pieces:
        if not isinstance(piece, Passage):
            blocks += _table(piece)
        elif level := levels.get(id(piece)):
            blocks.append(Heading(clean(f"{piece.label.strip(BULLET)} {piece.text}"), level))
            lists = _OpenLists()
        elif piece.label:
            blocks.append(ListItem(clean(piece.text), piece.label, lists.depth_of(piece)))
        else:
            blocks.append(Paragraph(piece.text if piece.literal else clean(piece.text)))
    if not blocks:
        raise ValidationError("it holds no text; if it is a scan or a picture, run OCR on it first")
    title = clean(metadata.title or "") or title_heading(blocks)
    metadata = replace(metadata, title=title, author=clean(metadata.author or "") or None)
    return ParseResult(blocks, metadata, list(dict.fromkeys(map(clean, warnings))))


def table_pieces(rows: Sequence[Sequence[Sequence[Piece]]]) -> Iterator[Piece]:
    """A table's grid, or its cells one after another if it only frames text or lays out numbered lists."""

    def lists(cell: Sequence[Piece]) -> bool:
        labels = (piece.label or split_label(piece.text)[0] for piece in cell if isinstance(piece, Passage))
        return sum(label not in ("", BULLET) for label in labels) > 1

    def titled(cell: Sequence[Piece]) -> list[Piece]:
        return [replace(p, bold=True) if isinstance(p, Passage) and len(cell) == 1 else p for p in cell]

    grid = [list(map(flat, row)) for row in rows if row]
    listed = any(lists(cell) for row in rows for cell in row)
    if all(len(row) < 2 for row in rows) or (not listed and has_numbered_rows(grid)):
        yield from (piece for row in rows for cell in row for piece in cell)
    elif not listed:
        yield grid
    else:
        titles: Sequence[Sequence[Piece]] = []
        for row, below in zip(rows, [*rows[1:], []], strict=True):
            heads = len(row) == len(below) and sum(map(lists, below)) > 1 and not any(map(lists, row))
            for title, cell in () if heads else zip_longest(titles, row, fillvalue=()):
                yield from (*titled(title), *cell)
            titles = row if heads else []  # Each names the list under it


def flat(pieces: Iterable[Piece]) -> str:
    """A cell's or a note's content on one line."""
    return " ".join(
        f"{piece.label} {piece.text}".strip()
        if isinstance(piece, Passage)
        else " ".join(" | ".join(filter(None, row)) for row in piece)
        for piece in pieces
    )


def clean(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def _check_size(pieces: list[Piece]) -> None:
    count = length = 0
    for piece in pieces:
        for row in [[piece.label + piece.text]] if isinstance(piece, Passage) else piece:
            if len(row) > MAX_TABLE_COLUMNS:
                raise ValidationError(f"a table has more than {MAX_TABLE_COLUMNS} columns")
            count, length = count + len(row), length + sum(map(len, row))
    check_size(count, length)


def check_size(paragraphs: int, length: int) -> None:
    if paragraphs > MAX_PROCEDURE_PARAGRAPHS or length > MAX_PROCEDURE_LENGTH:
        raise ValidationError(
            f"it has more than {MAX_PROCEDURE_PARAGRAPHS:,} paragraphs and cells "
            f"or {MAX_PROCEDURE_LENGTH:,} characters; split it"
        )


def _labelled(passage: Passage) -> Passage:
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", passage.text)).strip()
    label, text = (passage.label, text) if passage.label or passage.literal else split_label(text)
    return replace(passage, label=clean(label), text=text)


def _without_contents(pieces: list[Piece], warnings: list[str]) -> list[Piece]:
    """A line is a contents entry if the file says so, or if it is another line's text and a page number."""
    texts = {squashed(piece.text) for piece in pieces if isinstance(piece, Passage)}

    def is_entry(piece: Piece) -> bool:
        if not isinstance(piece, Passage):
            return False
        page = PAGE_REFERENCE.search(piece.text)
        title = squashed(piece.text[: page.start()]) if page else ""
        return piece.in_contents or (bool(title) and title in texts)

    kept: list[Piece] = []
    for entries, run in groupby(pieces, is_entry):
        if not entries:
            kept += run
            continue
        if kept and isinstance(kept[-1], Passage) and squashed(kept[-1].text) in _CONTENTS:
            kept.pop()
        listed = "; ".join(re.sub(r"\.{4,}", " ", p.text) for p in run if isinstance(p, Passage))
        warnings.append(f"Left out the table of contents: {quoted(listed)}")
    return kept


def _unbroken(pieces: list[Piece]) -> list[Piece]:
    """Join the lines of a sentence that its author broke by hand."""

    def goes_on(above: Piece, below: Piece) -> bool:
        if not (isinstance(above, Passage) and isinstance(below, Passage)):
            return False
        plain = all(p.level is None and not (p.literal or p.bold or "\t" in p.text) for p in (above, below))
        unfinished = above.text.endswith(",") or (len(above.text) > 40 and above.text[-1].isalpha())
        return (
            plain and unfinished and above.size == below.size and not below.label and below.text[0].islower()
        )

    runs: list[list[Piece]] = []
    for piece in pieces:
        if not (runs and goes_on(runs[-1][-1], piece)):
            runs.append([])
        runs[-1].append(piece)
    return [
        replace(first, text=flat([Passage(first.text), *rest])) if isinstance(first, Passage) else first
        for first, *rest in runs
    ]


def _with_tabbed_tables(pieces: list[Piece]) -> Iterator[Piece]:
    """Lines that are lined up with tabs are a table."""

    def cells(piece: Piece) -> list[str]:
        plain = isinstance(piece, Passage) and not (piece.label or piece.literal) and piece.level is None
        return re.split(r"\t+", piece.text) if plain and isinstance(piece, Passage) else []

    for width, group in groupby(pieces, lambda piece: len(cells(piece))):
        run = list(group)
        yield from [list(map(cells, run))] if 1 < width <= MAX_TABLE_COLUMNS and len(run) > 1 else run


def _heading_levels(pieces: list[Piece]) -> dict[int, int]:
    """The level of each heading, by the identity of its passage."""
    passages = [piece for piece in pieces if isinstance(piece, Passage)]
    looks: Counter[tuple[float, bool]] = Counter()
    for passage in passages:
        if passage.level is None:
            looks[passage.size, passage.bold] += len(passage.text) * (1 if passage.bold else 4)
    body_size, body_bold = max(looks, key=looks.__getitem__, default=(0, False))
    if body_bold and looks[body_size, body_bold] < 300:  # Nothing but headings and tables
        body_bold = False

    def stands_out(passage: Passage) -> bool:
        if passage.literal or passage.label == BULLET or not _TITLE.fullmatch(passage.text):
            return False
        if _DIVISION.fullmatch(passage.label):
            return True
        sentence = passage.text.endswith((".", "!", ",", ";"))
        large = passage.size > body_size * 1.12
        bold = passage.bold and not body_bold and passage.size >= body_size - 0.5
        return (large or bold) and not sentence

    def rank(passage: Passage) -> tuple[float, bool, int]:
        return -passage.size, not passage.bold, len(re.findall(r"\d+|절", passage.label)) or 1

    declared = [passage for passage in passages if passage.level is not None]
    inferred: list[Passage] = []
    for alike, group in groupby(pieces, lambda p: isinstance(p, Passage) and stands_out(p) and rank(p)):
        run = [p for p in group if isinstance(p, Passage) and p.level is None]
        # Three such lines in a row head nothing: they are a cover or a list.
        inferred += run if alike and len(run) < 3 else []
    below_title = any(passage.level == 0 for passage in declared)
    levels = {id(passage): min(6, (passage.level or 0) + below_title) for passage in declared}
    known = {rank(passage): levels[id(passage)] for passage in declared}
    level = 0
    for look in sorted({*known, *map(rank, inferred)}):
        level = known.setdefault(look, min(6, level + 1))
    return levels | {id(passage): known[rank(passage)] for passage in inferred}


class _OpenLists:
    """The lists that the next item could belong to, outermost first, each with its last item."""

    def __init__(self) -> None:
        self._open: list[tuple[Position, float]] = []

    def depth_of(self, item: Passage) -> int:
        readings = positions(item.label)
        depth, position = self._place(readings, item.indent)
        depth = min(depth, 8)
        self._open[depth:] = [(position, item.indent)]
        return depth

    def _place(self, readings: list[Position], indent: float) -> tuple[int, Position]:
        fits = [
            (abs(indent - at) <= _SAME_INDENT, reading.number == last.number + 1, depth, reading)
            for depth, (last, at) in enumerate(self._open)
            for reading in readings
            if reading.series == last.series
        ]
        if fits:
            aligned, follows, depth, reading = max(fits, key=lambda fit: fit[:3])
            if follows or (aligned and reading == readings[0]):
                return depth, reading
        first = readings[0]
        # Numbers that start level with a bullet are a new list, not a part of that bullet.
        outer = [
            at < indent - _SAME_INDENT
            or (last.number > 0 and (first.number == 0 or at <= indent + _SAME_INDENT))
            for last, at in self._open
        ]
        return [*outer, False].index(False), first


def _table(grid: Grid) -> Iterator[Block]:
    width = max(map(len, grid), default=0)
    rows = [[clean(cell) for cell in row] + [""] * (width - len(row)) for row in grid]
    used = [column for column in range(width) if any(row[column] for row in rows)]
    rows = [[row[column] for column in used] for row in rows if any(row)]
    captions = next((n for n, row in enumerate(rows) if any(row[1:])), len(rows))
    yield from (Paragraph(row[0]) for row in rows[:captions])
    if not rows[captions:]:
        return
    headers, *rows = rows[captions:]
    if rows and "" in headers and any(a and a == b for a, b in zip(headers, rows[0], strict=True)):
        headers = [a if a == b else f"{a} {b}".strip() for a, b in zip(headers, rows.pop(0), strict=True)]
    yield Table(headers, [row for row in rows if row != headers])
