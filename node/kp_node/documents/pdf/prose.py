"""From pages to one text: drop headers and footers, place footnotes, and join what a break has parted."""

import re
from collections import Counter
from dataclasses import replace
from itertools import groupby, pairwise

from kp_node.documents.document import quoted
from kp_node.documents.labels import raised, split_label
from kp_node.documents.outline import Passage, Piece, table_pieces
from kp_node.documents.pdf.layout import Lines, Region, continues

_PAGE_NUMBER = re.compile(r"(?i)\W*(?:page|p\.|페이지)?\s*\d+\s*(?:(?:/|of)\s*\d+)?\s*(?:쪽|페이지)?\W*")
_FOOTNOTE = re.compile(r"[⁰¹²³⁴-⁹]+(?=\s)")
_WORD = re.compile(r"\w+(?:-\w+)*")
_KEEPS_ITS_HYPHEN = re.compile(r"e|non|self|follow|on|off|sign|third|cross|well|high|low")
_ENDS_A_WORD = "은는이가을를의에로와과고며면서도만여게다요"
_STARTS_NO_WORD = re.compile(
    r"(?:[은는을를의에로와과고며면다요]|니다|습니다|에서|에게|으로|[하되][고며면여는지]|[한된]다|합니다)\W*$"
)


def pieces_of(regions: list[Region], pages: int, warnings: list[str]) -> list[Piece]:
    words = {w for region in regions for line in region.lines for w in _WORD.findall(line.text.lower())[1:-1]}

    def passage(lines: Lines, plain: bool) -> Passage:
        text, first = _mended(lines, words), lines[0]
        bold, note = all(line.bold for line in lines), plain or bool(_FOOTNOTE.match(text))
        return Passage(text, indent=first.left, size=first.size, bold=bold, literal=note)

    body = _without_furniture(regions, pages, warnings)
    by_page = (_with_footnotes_placed(_in_order(list(page))) for _, page in groupby(body, lambda r: r.page))
    cover = [region for region in body if region.page == 1 and pages > 2]
    if sum(len(region.text) for region in cover) > 500 or any(split_label(r.text)[0] for r in cover):
        cover = []
    pieces: list[Piece] = []
    for region in _joined([region for page in by_page for region in page]):
        # A cover has one heading, however large its other lines are.
        plain = region.page == 1 and any(other.lines[0].size > region.lines[0].size for other in cover)
        pieces += table_pieces(
            [[[passage(lines, plain) for lines in cell] for cell in row] for row in region.rows]
        )
    return pieces


def _in_order(regions: list[Region]) -> list[Region]:
    """PDFium's order, but nothing is read before what stands over it, such as a heading drawn last."""
    waiting, ordered = dict(enumerate(regions)), []

    def place(index: int) -> None:
        if region := waiting.pop(index, None):
            left, top, right, _ = region.box
            for n, other in list(waiting.items()):
                if other.box.bottom < top + 1 and other.box.left < right and other.box.right > left:
                    place(n)
            ordered.append(region)

    for index in range(len(regions)):
        place(index)
    return ordered


def _without_furniture(regions: list[Region], pages: int, warnings: list[str]) -> list[Region]:
    def keys(region: Region) -> set[tuple[int, str]]:
        """What stays the same from page to page: the height, and the text but for a page's number."""
        text = region.text[:300]
        counted = (
            f"{text[: n.start()]}<{int(n[0]) - region.page}>{text[n.end() :]}"
            for n in re.finditer(r"\d{1,4}", text)
        )
        return {
            (round(region.box.top / 4), key)
            for key in [text, *(counted if region.lines[0].size < 12.5 else [])]
        }

    seen = Counter(key for key, _ in {(key, r.page) for r in regions if r.inset < 0.18 for key in keys(r)})

    def is_furniture(region: Region) -> bool:
        if region.inset >= 0.18 or _PAGE_NUMBER.fullmatch(region.text):
            return region.inset < 0.12
        if pages == 1:
            return region.inset < 0.065 and not region.lines[0].bold and region.lines[0].size < 12.5
        return not all(split_label(region.text)) and any(seen[k] >= max(2, pages // 3) for k in keys(region))

    # What shares a line with a page number goes too: a footer can name the section.
    heights = {(region.page, round(region.box.bottom)) for region in regions if is_furniture(region)}
    gone = {
        id(r): r.text
        for r in regions
        if any((r.page, round(r.box.bottom) + d) in heights for d in (-2, -1, 0, 1, 2))
    }
    shown = {re.sub(r"\b\d+\b", "0", text): text for text in reversed(gone.values())}
    warnings += [f"Left out a page header or footer: {quoted(text)}" for text in shown.values()]
    return [region for region in regions if id(region) not in gone]


def _with_footnotes_placed(regions: list[Region]) -> list[Region]:
    placed: list[Region] = []
    for region in regions:
        first, place = region.lines[0], len(placed)
        if number := re.match(r"[\d⁰¹²³⁴-⁹]{1,3}(?=\s)", first.text):
            for index, other in enumerate(placed):
                if other.lines[0].size > first.size and raised(number[0]) in other.text:
                    first.text, place = f"{raised(number[0])} {first.text[number.end() + 1 :]}", index + 1
                    break
        placed.insert(place, region)
    return placed


def _joined(regions: list[Region]) -> list[Region]:
    """Join the paragraphs and tables that run on into another column or page."""
    joined = regions[:1]
    for before, region in pairwise(regions):
        rows, more = joined[-1].rows, list(region.rows)
        broken = region.page > before.page or region.box.bottom < before.box.top
        if not broken or len(rows[0]) != len(more[0]):
            joined.append(region)
        elif len(rows[0]) > 1:
            more = more[replace(region, rows=more[:1]).text == replace(region, rows=rows[:1]).text :]
            if more and not more[0][0] and all(more[0][1:]):  # The page ended inside a merged cell
                more[0][0] = rows[-1][0]
            elif more and not more[0][0]:  # or inside a row
                rows[-1] = [above + below for above, below in zip(rows[-1], more.pop(0), strict=True)]
            rows += more
        elif continues(rows[0][0][0][-1], more[0][0][0][0]):
            rows[0][0][0] += more[0][0][0]
        else:
            joined.append(region)
    return joined


def _mended(lines: Lines, words: set[str]) -> str:
    """A break may fall inside a word, which is judged by how the rest of the document spells."""
    texts = [lines[0].text]
    for above, below in pairwise(line.text for line in lines):
        head, tail = "".join(_WORD.findall(above)[-1:]).lower(), "".join(_WORD.findall(below)[:1]).lower()
        if re.search(r"\w[-‐\xad]$", above):
            compound = f"{head}-{tail}" in words or {head, tail} <= words or _KEEPS_ITS_HYPHEN.fullmatch(head)
            if head + tail in words or (head.isalpha() and below[0].islower() and not compound):
                texts[-1] = above[:-1]
        elif not re.search(r"://\S*/$", above) and not (
            "가" <= above[-1] <= "힣"  # Korean may break between any two syllables
            and (_STARTS_NO_WORD.match(tail) or head + tail in words or head[-1] not in _ENDS_A_WORD)
        ):
            texts.append(" ")
        texts.append(below)
    return re.sub(" +", " ", "".join(texts)).strip()
