"""Tables that are drawn with lines."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pdfplumber.table import cells_to_tables, edges_to_intersections, intersections_to_cells, merge_edges

from kp_node.documents.pdf.canvas import Box, Page, Word
from kp_node.documents.pdf.rows import Line, rows_of
from kp_proto.limits import MAX_PAGE_RULES, MAX_TABLE_COLUMNS

_TOLERANCE = 3


@dataclass
class RuledTable:
    box: Box
    rows: list[list[list[Line]]]
    """The lines in each cell of each row."""
    column: int = 0


def ruled_tables(page: Page, warnings: list[str]) -> tuple[list[RuledTable], list[Word]]:
    """The page's tables, and the words outside them."""
    edges = merge_edges([_edge(rule) for rule in page.rules], *[_TOLERANCE] * 4)
    upright = sum(edge["orientation"] == "v" for edge in edges)
    if len(edges) > MAX_PAGE_RULES or upright * (len(edges) - upright) > 25 * MAX_PAGE_RULES:
        warnings.append(f"Page {page.number} has too many lines to find its tables; their text is kept")
        return [], page.words
    found = cells_to_tables(intersections_to_cells(edges_to_intersections(edges, _TOLERANCE, _TOLERANCE)))
    tables, words = [], page.words
    for cells in found:  # From the top, so an outer table takes the words of one nested in it
        lefts, tops = sorted({cell[0] for cell in cells}), sorted({cell[1] for cell in cells})
        if not 1 < len(lefts) <= MAX_TABLE_COLUMNS:
            continue
        rows: list[list[list[Line]]] = [[[] for _ in lefts] for _ in tops]
        written = set()
        for left, top, right, bottom in cells:
            inside = [
                w for w in words if top <= w.baseline - w.size / 3 < bottom and left <= w.left + 1 < right
            ]
            taken = {word.order for word in inside}
            words = [word for word in words if word.order not in taken] if taken else words
            lines = [_parted(line, edges) for line in rows_of(inside)]
            for line in lines:
                written.add(top)
                line.margin, line.limit = left, right - min(6, min(other.left for other in lines) - left)
            for row in rows[tops.index(top) : bisect_left(tops, bottom)]:
                row[lefts.index(left)] = lines
        if rows := [row for top, row in zip(tops, rows, strict=True) if top in written]:
            box = lefts[0], tops[0], max(cell[2] for cell in cells), max(cell[3] for cell in cells)
            tables.append(RuledTable(box, rows))
    return tables, words


def _parted(line: Line, edges: list[dict[str, Any]]) -> Line:
    """Mark where a line crosses the rules of a table nested in its cell."""
    for before, after in pairwise(line.runs):
        if any(
            e["orientation"] == "v"
            and before.right < e["x0"] < after.left
            and e["top"] < line.baseline < e["bottom"]
            for e in edges
        ):
            before.words[-1].text += " |"
    return Line(line.words)


def _edge(rule: Box) -> dict[str, float | str]:
    left, top, right, bottom = rule
    if flat := right - left > bottom - top:
        top = bottom = (top + bottom) / 2
    else:
        left = right = (left + right) / 2
    place = {
        "x0": left,
        "x1": right,
        "top": top,
        "bottom": bottom,
        "width": right - left,
        "height": bottom - top,
    }
    return {**place, "object_type": "line", "orientation": "h" if flat else "v"}
