"""Running headers, footers and page numbers."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from kp_node.documents.document import quoted
from kp_node.documents.pdf.canvas import Page
from kp_node.documents.pdf.rows import Line, rows_of, usual_size

_PAGE_NUMBER = re.compile(
    r"(?i)[-–—(\s]*(?:page|p\.|페이지)?\s*\d+\s*(?:(?:/|of)\s*\d+)?\s*(?:쪽|페이지)?[-–—)\s]*"
)
_OUTER_MARGIN = 52  # points from the paper's edge, where body text is not set


def without_furniture(pages: list[Page], warnings: list[str]) -> list[Page]:
    body_size = usual_size(word for page in pages for word in page.words)
    edges = [[line for line in _edges(page) if line.size <= body_size + 1] for page in pages]
    seen = Counter(
        key for page, found in zip(pages, edges, strict=True) for line in found for key in _keys(line, page)
    )

    def is_furniture(line: Line, page: Page) -> bool:
        if _PAGE_NUMBER.fullmatch(line.text):
            return True
        outside = not _OUTER_MARGIN < line.baseline < page.height - _OUTER_MARGIN
        repeated = any(seen[key] >= max(2, len(pages) // 3) for key in _keys(line, page))
        return not line.label and (repeated or (outside and len(pages) == 1 and line.size <= body_size))

    kept = []
    removed: dict[str, str] = {}
    for page, found in zip(pages, edges, strict=True):
        lines = [line for line in found if is_furniture(line, page)]
        marked = {word.order for line in lines for word in line.words}
        body = [word.baseline for word in page.words if word.order not in marked]
        # A table's repeated header row is no furniture.
        lines = [line for line in lines if not _is_ruled_into(line, body, page)]
        for line in lines:
            removed.setdefault(re.sub(r"\d+", "0", line.text), line.text)
        gone = {word.order for line in lines for word in line.words}
        kept.append(replace(page, words=[word for word in page.words if word.order not in gone]))
    warnings += [f"Left out a page header or footer: {quoted(text)}" for text in removed.values()]
    return kept


def _edges(page: Page) -> Iterator[Line]:
    """Up to three lines near the top, and near the bottom, that a gap parts from the rest."""
    rows = rows_of(page.words)
    for inwards, edge in ((rows[:4], 0), (rows[::-1][:4], page.height)):
        near = [line for line in inwards if abs(line.baseline - edge) < 0.12 * page.height]
        if near:  # A header that is set as a table can reach further in
            near += [line for line in inwards[len(near) :] if _is_ruled_into(line, [near[0].baseline], page)]
        gaps = [abs(a.baseline - b.baseline) > 1.5 * a.size for a, b in pairwise(inwards)]
        count = max((n + 1 for n, gap in enumerate(gaps[: len(near)]) if gap), default=0)
        yield from (line for line in near[:count] if len(line.cells) < 3 or line is inwards[0])


def _keys(line: Line, page: Page) -> set[tuple[int, str]]:
    """What stays the same from page to page: the height, and the text but for a number that counts pages."""
    text = line.text
    counted = [
        f"{text[: number.start()]}<{int(number[0]) - page.number}>{text[number.end() :]}"
        for number in re.finditer(r"\d{1,4}", text[:200])
    ]
    return {(round(line.baseline / 2), variant) for variant in [text, *counted]}


def _is_ruled_into(line: Line, body: list[float], page: Page) -> bool:
    """Whether upright rules run from a line to the nearest of some baselines."""
    nearest = min(body, key=lambda baseline: abs(baseline - line.baseline), default=line.baseline)
    reached, end = sorted((line.baseline, nearest))
    for top, bottom in sorted(
        (top, bottom)
        for left, top, right, bottom in page.rules
        if right - left < 3 and 50 < left < page.width - 50
    ):
        if top <= reached + 2 and bottom > reached:
            reached = bottom
    return reached > end
