"""The words and ruled lines that each page draws. Distances are points from the top left corner."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pdfminer.pdfdevice import PDFTextDevice, PDFTextSeq
from pdfminer.pdffont import PDFFont, PDFUnicodeNotDefined
from pdfminer.pdfinterp import PDFGraphicState, PDFPageInterpreter, PDFResourceManager, PDFTextState
from pdfminer.pdftypes import stream_value
from pdfminer.utils import Matrix, PathSegment, apply_matrix_pt

from kp_node.documents.document import BULLET, quoted
from kp_node.documents.labels import raised
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PAGE_BYTES, MAX_PAGE_FIGURES, MAX_PAGE_GLYPHS, MAX_PAGE_RULES

Box = tuple[float, float, float, float]
"""Left, top, right, bottom."""

_BOLD = re.compile(r"bold|black|heavy|demi|cmbx|-medi$", re.IGNORECASE)
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
UNREADABLE = "\ufffd"


@dataclass(slots=True)
class Word:
    text: str
    left: float
    right: float
    baseline: float
    size: float
    bold: bool
    order: int
    """Its turn in the page's drawing, which is usually the order in which it was typed."""
    spaced: bool = False
    """Whether a space is drawn after it."""
    link: str = ""


@dataclass
class Page:
    number: int
    width: float
    height: float
    words: list[Word] = field(default_factory=list)
    rules: list[Box] = field(default_factory=list)


class Canvas(PDFTextDevice):
    """Collects words directly: pdfminer's and pdfplumber's object per character is most of their time."""

    def __init__(self, resources: PDFResourceManager, page: Page) -> None:
        super().__init__(resources)
        self.page = page
        self.drawn_bytes = 0
        self._glyphs = self._figures = self._pictures = self._mode = 0
        self._hidden: list[Word] = []
        self._turned: list[Word] = []
        self._white = False
        self._fills: list[Box] = []

    def finish(self) -> list[str]:
        """Says what the page holds besides its words."""
        page, found = self.page, []
        middles = [rule for rule in page.rules if rule[3] - rule[1] < 2][:MAX_PAGE_RULES]
        struck = {word.order: word for word in page.words if middles and _is_struck(word, middles)}
        page.words = _rejoined([word for word in page.words if word.order not in struck])
        for order, word in enumerate(page.words):
            word.order = order
        if self._pictures and not page.words and self._hidden:
            page.words, self._hidden = self._hidden, []
            found.append(
                f"Page {page.number} is a scan, read from its OCR text; check it against the picture"
            )
        elif not page.words:
            found.append(f"Left out page {page.number}: it has no text layer, so it is blank or scanned")
        elif self._pictures:
            found.append(f"Left out {self._pictures} picture(s) on page {page.number}")
        for what, words in (
            ("hidden text", self._hidden),
            ("struck-through text", list(struck.values())),
            ("rotated text", self._turned),
        ):
            if words:
                text = " ".join(word.text for word in words)
                found.append(f"Left out {what} on page {page.number}: {quoted(text)}")
        if any(UNREADABLE in word.text for word in page.words):
            found.append(
                f"Page {page.number} has characters that its fonts do not name, kept as {UNREADABLE}"
            )
        return found

    def begin_figure(self, *_: Any) -> None:
        self._figures += 1
        if self._figures > MAX_PAGE_FIGURES:
            raise ValidationError(f"page {self.page.number} has more than {MAX_PAGE_FIGURES:,} drawings")

    def render_image(self, *_: Any) -> None:
        self._pictures += 1

    def paint_path(
        self, graphics: PDFGraphicState, stroke: bool, fill: bool, evenodd: bool, path: Sequence[PathSegment]
    ) -> None:
        shapes: list[list[tuple[float, float]]] = []
        segment: Any
        for segment in path:
            if segment[0] == "m" or not shapes:
                shapes.append([])
            if segment[0] == "h":
                shapes[-1] += shapes[-1][:1]
            elif self.ctm:
                x, y = apply_matrix_pt(self.ctm, segment[-2:])
                shapes[-1].append((x, self.page.height - y))
        for shape in filter(None, shapes):
            left, top, right, bottom = whole = _bounds(shape)
            if fill and not _is_white(graphics):
                self._fills.append(whole)
            if min(right - left, bottom - top) > 2.5 and max(right - left, bottom - top) < 6 and fill:
                self._add(
                    self.page.words, Word(BULLET, left, right, bottom + 1, 8, False, 0)
                )  # A drawn bullet
            for box in map(_bounds, pairwise(shape)) if stroke else [whole] if fill else []:
                thickness, length = sorted((box[2] - box[0], box[3] - box[1]))
                if thickness <= 2.5 < length:
                    self.page.rules.append(box)

    def render_string(
        self, state: PDFTextState, text: PDFTextSeq, space: Any, graphics: PDFGraphicState
    ) -> None:
        self._mode, self._white = state.render, _is_white(graphics)
        super().render_string(state, text, space, graphics)

    def render_char(
        self, matrix: Matrix, font: PDFFont, fontsize: float, scaling: float, rise: float, cid: int, *_: Any
    ) -> float:
        self._glyphs += 1
        if self._glyphs > MAX_PAGE_GLYPHS:
            raise ValidationError(f"page {self.page.number} has more than {MAX_PAGE_GLYPHS:,} characters")
        advance: float = font.char_width(cid) * fontsize * scaling
        try:
            text = font.to_unichr(cid)
        except PDFUnicodeNotDefined:
            text = UNREADABLE
        if not text.isascii():
            text = text.translate(_LIGATURES).encode(errors="replace").decode()
        a, b, _c, d, x, y = matrix
        y, size = self.page.height - y - rise * d, round(abs(fontsize * d), 1)
        words = self.page.words
        if abs(b) > abs(a) / 20:
            words = self._turned
        elif self._mode in (3, 7) or size < 3 or not self._shows(x, y):
            words = self._hidden
        if not text.isspace():
            bold = self._mode == 2 or bool(_BOLD.search(str(font.fontname)))
            self._add(words, Word(text, x, x + advance * a, y, size, bold, 0))
        elif words:
            words[-1].spaced = True
        return advance

    def _shows(self, x: float, y: float) -> bool:
        if self._white and not self._pictures:
            return any(left <= x <= right and top <= y <= low for left, top, right, low in self._fills[-200:])
        return -5 <= x <= self.page.width and 0 <= y <= self.page.height

    @staticmethod
    def _add(words: list[Word], glyph: Word) -> None:
        if words and -0.5 * glyph.size < glyph.left - (last := words[-1]).right < 0.15 * last.size:
            lift = last.baseline - glyph.baseline
            if not last.spaced and abs(lift) < 0.6 * last.size and last.text != BULLET:
                high = lift > 0.15 * last.size and glyph.size < last.size
                last.text += raised(glyph.text) if high else glyph.text
                last.right = glyph.right
                if lift < -0.15 * glyph.size and last.size < glyph.size:  # It follows a footnote's number
                    last.text = raised(last.text[:-1]) + " " + glyph.text
                    last.baseline, last.size = glyph.baseline, glyph.size
                last.bold &= glyph.bold or high
                return
        glyph.order = len(words)
        words.append(glyph)


class Interpreter(PDFPageInterpreter):
    device: Canvas

    def execute(self, streams: Sequence[object]) -> None:
        # A drawing is counted each time it is used, since drawings can use each other without end.
        self.device.drawn_bytes += sum(len(stream_value(stream).get_data()) for stream in streams)
        if self.device.drawn_bytes > MAX_PAGE_BYTES:
            raise ValidationError(
                f"page {self.device.page.number} unpacks to more than {MAX_PAGE_BYTES:,} bytes, "
                "as a stream bomb does"
            )
        super().execute(streams)


def _is_struck(word: Word, rules: list[Box]) -> bool:
    low, high = word.baseline - 0.18 * word.size, word.baseline - 0.42 * word.size
    return any(
        high < top < low and left - 1 <= word.left and word.right <= right + 1
        for left, top, right, _ in rules
    )


def _rejoined(words: list[Word]) -> list[Word]:
    """Word processors set a small gap between Korean and digits or Latin letters. It is no space."""
    if not any(word.spaced for word in words):
        return words
    joined = words[:1]
    for word in words[1:]:
        last = joined[-1]
        near = 0 <= word.left - last.right < 0.4 * last.size and abs(word.baseline - last.baseline) < 1
        if near and not last.spaced and last.text[-1].isascii() != word.text[0].isascii():
            last.text, last.right, last.spaced = last.text + word.text, word.right, word.spaced
        else:
            joined.append(word)
    return joined


def _bounds(points: Sequence[tuple[float, float]]) -> Box:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _is_white(graphics: PDFGraphicState) -> bool:
    grey = graphics.ncs.name == "DeviceGray"
    return graphics.ncolor == 1 if grey else graphics.ncolor in ((1, 1, 1), (0, 0, 0, 0))
