"""Every line and ruled table of a document in reading order, each with the edges of its column."""

from dataclasses import dataclass
from itertools import groupby

from kp_node.documents.labels import raised
from kp_node.documents.pdf.canvas import Page, Word
from kp_node.documents.pdf.rows import Line, rows_of, usual_size
from kp_node.documents.pdf.ruled import RuledTable, ruled_tables

Item = Line | RuledTable


@dataclass
class _Band:
    """A stretch of a page, set in one column or two."""

    rows: list[Line]
    second: float | None = None
    """Where the second column starts."""


def lay_out(pages: list[Page], warnings: list[str]) -> list[Item]:
    words = [word for page in pages for word in page.words]
    if not words:
        return []
    body_size = usual_size(words)
    margin, slack = _margins(pages)
    items: list[Item] = []
    column, second = 0, None
    for page in pages:
        tables, free = ruled_tables(page, warnings)
        rows = rows_of(free)
        notes = _footnotes(rows, page, body_size)
        limit = page.width - slack
        bands = _bands(rows[: len(rows) - len(notes)], page.width)
        for band in bands:
            frames = [(margin, limit, band.rows)]
            if band.second:
                sides = _sides(band.rows, band.second)
                frames = [
                    (margin, margin + limit - band.second, rows_of(sides[0])),
                    (band.second, limit, rows_of(sides[1])),
                ]
            elif second and len(bands) == 1 and all(row.right < second for row in band.rows):
                frames = [(margin, margin + limit - second, band.rows)]  # The text ends in the first column
            second = band.second
            for left, right, lines in frames:
                column += 1
                last = band is bands[-1]
                here = [
                    table
                    for table in tables
                    if (last or table.box[1] < band.rows[-1].baseline)
                    and (right == frames[-1][1] or table.box[0] < right)
                ]
                tables = [table for table in tables if not any(table is taken for taken in here)]
                for line in lines:
                    line.margin, line.limit = left, right
                placed: list[Item] = [*lines, *here]
                for item in sorted(
                    placed, key=lambda item: item.baseline if isinstance(item, Line) else item.box[1]
                ):
                    item.column = column
                    items.append(item)
        for line in notes:
            line.margin, line.limit, line.note = margin, limit, True
        items += notes
    return items


def _margins(pages: list[Page]) -> tuple[float, float]:
    """The left and right margins. Where no line comes near the right edge, they are taken to be equal."""
    left = min(word.left for page in pages for word in page.words)
    right = min(page.width - word.right for page in pages for word in page.words)
    return left, right if right < left + 40 else left


def _footnotes(rows: list[Line], page: Page, body_size: float) -> list[Line]:
    """The last lines of a page, from one that starts with a number which is set as a mark further up."""
    for index, row in enumerate(rows):
        first = row.words[0]
        number = first.text.split(" ")[0]
        if (
            len(number) < 4
            and number.isdigit()
            and min(first.size, row.size) < body_size
            and all(r.size <= body_size for r in rows[index:])
        ):
            mark = raised(number)
            if any(mark in word.text for word in page.words if word.baseline < row.baseline - row.size):
                notes = [Line(line.words) for line in rows[index:]]
                for word in (line.words[0] for line in notes):
                    word.text = (
                        raised(word.text) if word.text.isdecimal() and word.size <= first.size else word.text
                    )
                return notes
    return []


def _bands(rows: list[Line], width: float) -> list[_Band]:
    starts = {round(run.left) for row in rows for run in row.runs if 0.42 < run.left / width < 0.6}
    best = [_Band(rows)]
    for second in sorted(starts)[:20]:
        bands: list[_Band] = []
        for clear, group in groupby(rows, lambda row: _clears(row, second - 1)):  # noqa: B023
            run = list(group)
            if clear and _are_columns(run, second - 1):
                bands.append(_Band(run, second - 1))
            elif bands and not bands[-1].second:
                bands[-1].rows += run
            else:
                bands.append(_Band(run))
        best = max(best, bands, key=lambda split: sum(len(band.rows) for band in split if band.second))
    return best


def _clears(row: Line, second: float) -> bool:
    return not any(run.left < second and run.right > second - 5 for run in row.runs)


def _sides(rows: list[Line], second: float) -> tuple[list[Word], list[Word]]:
    words = [word for row in rows for word in row.words]
    return [word for word in words if word.left < second], [word for word in words if word.left >= second]


def _are_columns(rows: list[Line], second: float) -> bool:
    """Columns are drawn one after the other, whereas a table is drawn row by row."""
    left, right = _sides(rows, second)
    if not left or not right:
        return False
    top, bottom = right[0].baseline - 5, right[-1].baseline + 5
    beside = [word for word in left if top <= word.baseline <= bottom]
    if len(rows_of(word for word in left if word.baseline >= top)) < 3 or not beside:
        return False
    return max(word.order for word in left) < min(word.order for word in right) or (
        len(rows_of(beside)) >= 3 and max(word.order for word in beside) < min(word.order for word in right)
    )
