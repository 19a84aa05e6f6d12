"""Gather lines into paragraphs and tables, across columns and pages."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby

from kp_node.documents.labels import positions
from kp_node.documents.outline import PAGE_REFERENCE, Grid, Passage, Piece
from kp_node.documents.pdf.lines import Item
from kp_node.documents.pdf.rows import Line
from kp_node.documents.pdf.ruled import RuledTable
from kp_node.documents.pdf.wrapping import Wrapping

Cells = list[list[list[Line]]]
_MARKS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_ENDS = (".", ":", "!", "?", ";")


def pieces_of(items: list[Item]) -> list[Piece]:
    lines = [item for item in items if isinstance(item, Line)]
    wrapping = Wrapping(lines)
    pieces: list[Piece] = []
    body = [item for item in items if not (isinstance(item, Line) and item.note)]
    for _, group in groupby(body, type):
        run = list(group)
        pieces += _ruled([item for item in run if isinstance(item, RuledTable)], wrapping)
        pieces += _unruled([item for item in run if isinstance(item, Line)], wrapping)
    return list(_with_footnotes(pieces, [line for line in lines if line.note], wrapping))


def _ruled(tables: list[RuledTable], wrapping: Wrapping) -> Iterator[Grid]:
    joined: list[Cells] = []
    for before, table in zip([None, *tables], tables, strict=False):
        if before and before.column != table.column and len(before.rows[0]) == len(table.rows[0]):
            rows = joined[-1]
            header, first = _grid([rows[0], table.rows[0]], wrapping)
            more = table.rows[header == first :]
            if more and not more[0][0]:  # The page ended inside a row, or inside a merged cell
                if all(more[0][1:]):
                    more[0][0] = rows[-1][0]
                else:
                    rows[-1] = [above + below for above, below in zip(rows[-1], more.pop(0), strict=True)]
            rows += more
        else:
            joined.append(table.rows)
    return (_grid(rows, wrapping) for rows in joined)


def _grid(rows: Cells, wrapping: Wrapping) -> Grid:
    return [[wrapping.mend(cell) if cell else "" for cell in row] for row in rows]


def _unruled(lines: list[Line], wrapping: Wrapping) -> Iterator[Piece]:
    paragraph: list[Line] = []
    numbers: dict[str, int] = {}  # The last number of each series
    index = 0
    while index < len(lines):
        line = lines[index]
        table, end = _table_at(lines, index, wrapping)
        if paragraph and (table or not _continues(paragraph, line, numbers, wrapping)):
            yield _passage(paragraph, wrapping)
            paragraph = []
        if table:
            yield _grid(table, wrapping)
        else:
            if not paragraph:
                numbers |= {place.series: place.number for place in positions(line.label)}
            paragraph.append(line)
        index = end if table else index + 1
    if paragraph:
        yield _passage(paragraph, wrapping)


def _continues(paragraph: list[Line], line: Line, numbers: dict[str, int], wrapping: Wrapping) -> bool:
    first, above = paragraph[0], paragraph[-1]
    if abs(line.size - above.size) > 0.6 or PAGE_REFERENCE.search(above.text):
        return False
    if not (wrapping.is_close(above, line) and wrapping.wraps(above, line)):
        return False
    if line.bold != above.bold and (
        above.text.endswith(_ENDS) if line.bold else len(paragraph) == 1 and not line.text[0].islower()
    ):
        return False
    indent = line.left - line.margin
    if not line.label:
        return indent > first.left - first.margin - 3 * line.size or not above.text.endswith(_ENDS)
    # A sentence can wrap just before "30." or "다.", so a label must also be the one that is due.
    hanging = bool(first.label) and abs(indent - (first.worded[0].left - first.margin)) < 2
    places = positions(line.label)
    due = any(place.number in (0, 1, numbers.get(place.series, -1) + 1) for place in places)
    return not above.text.endswith(_ENDS) and (not due or (hanging and places[0].number > 1))


def _passage(lines: list[Line], wrapping: Wrapping) -> Passage:
    first, text = lines[0], wrapping.mend(lines)
    if first.label.isdecimal():
        text = text.replace(" ", "\t", 1)
    elif len(lines) == 1 and len(first.cells) > 1 and first.cells[-1].text.isdecimal():
        text = "\t".join(cell.text for cell in first.cells)
    return Passage(
        text, indent=first.left - first.margin, size=first.size, bold=all(line.bold for line in lines)
    )


def _table_at(lines: list[Line], start: int, wrapping: Wrapping) -> tuple[Cells, int]:
    """A table without upright rules: lines whose cells stand under those of the first."""
    header = lines[start]
    if len(header.cells) < 2 or header.label:
        return [], start
    starts = [cell.left - 2 for cell in header.cells[1:]]
    rows: Cells = []
    end = start
    while end < len(lines):
        line, above = lines[end], lines[end - 1]
        cells = _cut(line, header, starts)
        if cells is None or abs(line.size - header.size) > 1.5:
            break
        near = rows and (line.column != above.column or line.baseline - above.baseline < 5 * line.size)
        # A row is drawn cell by cell, so the lines of one row are drawn in among each other.
        turn = _first_drawn(line)
        drawn = max(word.order for cell in rows[-1] for part in cell for word in part.words) if rows else 0
        same_page = line.column == above.column
        runs_on = 0 not in cells and wrapping.is_close(above, line) and (turn == drawn + 1 or not same_page)
        if not (near and (runs_on or (same_page and turn < drawn))):
            centred = any(
                after.column == line.column and _first_drawn(after) < turn
                for after in lines[end + 1 : end + 2]
            )
            if (len(cells) < 2 and not centred) or (rows and not near):
                break
            rows.append([[] for _ in header.cells])
        for column, cell in cells.items():
            rows[-1][column].append(cell)
        end += 1
    return (rows, end) if len(rows) > 1 else ([], start)


def _first_drawn(line: Line) -> int:
    return min(word.order for word in line.words)


def _cut(line: Line, header: Line, starts: list[float]) -> dict[int, Line] | None:
    """A line's cells by column, or None if its text runs through a column's edge."""
    shift = line.margin - header.margin
    cells: dict[int, Line] = {}
    for run in line.runs:
        before = None
        for word in run.words:
            column = bisect_right(starts, word.left - shift)
            if before is None:
                # A centred or right-aligned cell may start before its header does.
                heads = [
                    n
                    for n, head in enumerate(header.cells)
                    if head.left < run.right - shift and head.right > run.left - shift
                ]
                before = heads[0] if len(heads) == 1 else column
            if column > before and abs(word.left - shift - starts[column - 1] - 2) < 1:
                before = column
            elif before + 1 < len(header.cells) and word.right - shift > starts[before] + 2:
                return None
            limit = starts[before] + shift - 9 if before < len(starts) else line.limit - 5
            cells.setdefault(before, Line([], limit=limit)).words.append(word)
    return cells


def _with_footnotes(pieces: list[Piece], lines: list[Line], wrapping: Wrapping) -> Iterator[Piece]:
    """Put each footnote after the paragraph that bears its mark."""
    notes: list[list[Line]] = []
    for line in lines:
        if line.text[0] in _MARKS or not notes:
            notes.append([])
        notes[-1].append(line)
    waiting = [wrapping.mend(note) for note in reversed(notes)]
    for piece in pieces:
        yield piece
        text = piece.text if isinstance(piece, Passage) else " ".join(map(" ".join, piece))
        while waiting and waiting[-1].split()[0] in text:
            yield Passage(waiting.pop(), literal=True)
    yield from (Passage(note, literal=True) for note in reversed(waiting))
