"""Gather a page's words into paragraphs and tables. pdfplumber finds the cells of ruled tables."""

import math
import re
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from pdfplumber.table import cells_to_tables, edges_to_intersections, intersections_to_cells, merge_edges

from kp_node.documents.document import BULLET
from kp_node.documents.labels import positions, split_label
from kp_node.documents.outline import PAGE_REFERENCE
from kp_node.documents.pdf.page import UNREADABLE, Box, PdfPage, TextRun
from kp_proto.limits import MAX_PAGE_RULES, MAX_TABLE_COLUMNS

_UNFINISHED = re.compile(r"(?:,| (?:the|an?|to|of|and|or|for|with|in|is|are))\s*$")

Lines = list[TextRun]
"""One paragraph."""


@dataclass
class Region:
    rows: list[list[list[Lines]]]
    """The paragraphs in each cell of each row. A paragraph outside any table is a single cell."""
    box: Box
    page: int
    inset: float = 0
    """How far it reaches into the page from the top or the bottom, as a share of the page."""

    @property
    def lines(self) -> Lines:
        return [line for row in self.rows for cell in row for lines in cell for line in lines]

    @property
    def text(self) -> str:
        return " ".join(line.text.strip() for line in self.lines)


def regions_of(page: PdfPage) -> list[Region]:
    tables, words = _ruled_tables(page)
    regions = [*_with_unruled_tables(_paragraphs(words, page.box), page.number), *tables]
    for region in regions:
        region.inset = min(region.box.bottom, page.height - region.box.top) / page.height
    return regions


def continues(above: TextRun, line: TextRun) -> bool:
    """Whether a line reads on from another, wherever the two stand."""
    if abs(line.size - above.size) > 0.6 or split_label(line.text)[0] or PAGE_REFERENCE.search(above.text):
        return False
    if above.text.rstrip().endswith((".", ":", "!", "?", ";")):
        return above.full and above.bold == line.bold
    # Capitals, brackets and display type do not show where a sentence starts.
    unmarked = line.size > 19 or (above.text.isupper() and line.text.isupper()) or line.text[0] == "("
    runs_on = (above.full or unmarked) and above.bold == line.bold
    return runs_on or line.text[0].islower() or bool(_UNFINISHED.search(above.text))


def _lines(words: list[TextRun]) -> Lines:
    """A wide gap ends a line, so that no line runs from one column or cell into the next."""
    lines: Lines = []
    gaps = [math.nan, *(b.left - a.right for a, b in pairwise(words)), math.nan]
    for index, word in enumerate(words):
        # Justified text stretches all the spaces of a line alike.
        stretched = any(abs(gaps[index] - gaps[other]) < 0.4 for other in (index - 1, index + 1))
        last = lines[-1] if lines else word
        gap, text = (word.left - last.right) / word.size if word.size else 0, last.text.rstrip()
        level = last is not word and abs(word.baseline - last.baseline) < 0.6 * max(word.size, last.size)
        apart = gap > 0.6 or last.bold > word.bold
        if level and -1 < gap < 5 and len(text) < 12 and not split_label(text + " \t"[apart])[1]:
            lines[-1] = replace(word, text=text + " \t"[apart] + word.text, left=last.left)
        elif level and -1 < gap < (8 if stretched else 1.6 if last.text[-1] == " " else 1):
            last.bold &= word.bold or not any(map(str.isalnum, word.text))
            last.size = word.size if word.text[:3].isalpha() else last.size
            last.text, last.right = f"{text} {word.text}", word.right
        elif level and word.text.strip().isdecimal() and (gap > 15 or text.endswith(("...", ". ."))):
            last.text = f"{text}\t{word.text}"  # A page number in a table of contents
        else:  # Symbol fonts seldom name their bullets
            lines.append(replace(word, text=BULLET if word.text.strip() == UNREADABLE else word.text))
    return lines


def _paragraphs(words: list[TextRun], frame: Box) -> list[Lines]:
    lines = _lines(words)
    margin = min((line.left for line in lines), default=0) - frame.left
    paragraphs: list[Lines] = []
    due: set[tuple[str, int]] = set()
    for index, line in enumerate(lines):
        near = lines[max(0, index - 40) : index + 40]
        edge = max(other.right for other in near if abs(other.left - line.left) < 40)
        if len(line.text) < 70 and not any(o.left > edge for o in near):  # No column stands to its right
            edge = max(edge, frame.right - 2 * margin)
        following = lines[(index + 1) % len(lines)].text.split()[0]
        line.full = line.right + 0.55 * line.size * (len(following[:20]) + 2) > edge and len(line.text) > 8
        # A sentence can wrap just before "30." or "다.", so a label must also be the one that is due.
        places = positions(split_label(line.text)[0])
        opens = any(place.number < 2 or place in due for place in places)
        for paragraph in paragraphs[:-6:-1]:
            above = paragraph[-1]
            step = line.baseline - above.baseline
            if step > 0.5 * line.size and line.left < above.right and line.right > above.left:
                wrapped = not opens and above.full and above.text.rstrip()[-1].isalnum()
                close = step < (2.5 if line.text[0].islower() else 1.75) * line.size
                if close and (wrapped or continues(above, line)):
                    paragraph.append(line)
                break
        if not any(paragraph[-1] is line for paragraph in paragraphs[-5:]):
            paragraphs.append([line])
            due |= {(place.series, place.number + 1) for place in places}
    return paragraphs


def _box(lines: Lines) -> Box:
    return Box.around(
        xy for at in lines for xy in ((at.left, at.baseline - at.size), (at.right, at.baseline))
    )


def _with_unruled_tables(paragraphs: list[Lines], page: int) -> list[Region]:
    """Paragraphs that follow each other side by side are a row, and rows of one width are a table."""
    rows: list[list[Lines]] = []
    for lines in paragraphs:
        box, last = _box(lines), _box(rows[-1][-1] if rows else lines)
        beside = box.left > last.right and box.top < last.bottom and box.bottom > last.top
        if not beside or split_label(lines[0].text)[0]:
            rows.append([])
        rows[-1].append(lines)
    regions = []
    for width, group in groupby(rows, len):
        run = list(group)
        for table in [run] if width > 1 and len(run) > 1 else [[[lines]] for row in run for lines in row]:
            box = _box([line for row in table for lines in row for line in lines])
            regions.append(Region([[[lines] for lines in row] for row in table], box, page))
    return regions


def _ruled_tables(page: PdfPage) -> tuple[list[Region], list[TextRun]]:
    """The page's tables, and the words outside them."""
    edges = merge_edges([_edge(*rule) for rule in page.rules], 3, 3, 3, 3)
    upright = sum(edge["orientation"] == "v" for edge in edges)
    if len(edges) > MAX_PAGE_RULES or upright * (len(edges) - upright) > 25 * MAX_PAGE_RULES:
        page.warnings.append(f"Page {page.number} has too many lines to find its tables; their text is kept")
        return [], page.words
    tables, words = [], page.words
    for cells in cells_to_tables(intersections_to_cells(edges_to_intersections(edges, 3, 3))):
        lefts, tops = sorted({cell[0] for cell in cells}), sorted({cell[1] for cell in cells})
        if 1 < len(lefts) <= MAX_TABLE_COLUMNS:
            rows: dict[float, list[list[Lines]]] = {top: [[] for _ in lefts] for top in tops}
            for cell in map(Box._make, cells):
                inside = {id(w): w for w in words if cell.holds(w.left + 1, w.baseline - w.size / 3)}
                words = [word for word in words if id(word) not in inside]
                paragraphs = _paragraphs(list(inside.values()), cell)
                for one, other in pairwise(paragraphs):  # Cells of a table inside this cell
                    one[-1].text += " |" * (one[0].baseline == other[0].baseline)
                for top in (top for top in tops if cell.top <= top < cell.bottom):
                    rows[top][lefts.index(cell.left)] = paragraphs
            box = Box.around(corner for cell in cells for corner in (cell[:2], cell[2:]))
            tables.append(Region([row for row, _ in groupby(rows.values()) if any(row)], box, page.number))
    return [table for table in tables if table.rows], words


def _edge(left: float, top: float, right: float, bottom: float) -> dict[str, float | str]:
    flat = right - left > bottom - top
    right, bottom = (right, top) if flat else (left, bottom)
    sides = {"x0": left, "x1": right, "top": top, "bottom": bottom, "width": right - left}
    return {**sides, "height": bottom - top, "object_type": "line", "orientation": "h" if flat else "v"}
