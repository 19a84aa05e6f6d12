"""What a reader sees on a page, in PDFium's reading order. Distances are points from the top left corner."""

import re
from collections import defaultdict
from collections.abc import Iterable
from ctypes import addressof, c_double, c_float, c_int, c_uint, c_ushort, create_string_buffer
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

from pypdfium2 import PdfMatrix, raw

from kp_node.documents.document import hides, quoted
from kp_node.documents.labels import raised
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PAGE_FIGURES, MAX_PAGE_GLYPHS

UNREADABLE = "\ufffd"
_HIDDEN, _ROTATED = "hidden text", "rotated text"


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: Iterable[tuple[float, float]]) -> "Box":
        xs, ys = zip(*points, strict=True)
        return cls(min(xs), min(ys), max(xs), max(ys))

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x < self.right and self.top <= y < self.bottom


@dataclass(slots=True)
class TextRun:
    """A word, or the words of a line. Its text ends in a space if one is drawn."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    bold: bool
    full: bool = False
    """Whether a line reaches so near its column's edge that the next line's first word had no room."""


class PdfPage:
    def __init__(self, source: Any, number: int) -> None:
        self.number, self.height = number, source.get_height()
        self.rules: list[Box] = []
        self.warnings: list[str] = []
        self._backgrounds: list[Box] = []
        turn = PdfMatrix().rotate(source.get_rotation()).scale(1, -1)
        left, top, right, bottom = turn.on_rect(*source.get_bbox())
        self._view, self.box = turn.translate(-left, -top), Box(0, 0, right - left, bottom - top)
        pictures = self._read_drawings(source)
        found = self._read_words(text := source.get_textpage(), self._read_annotations(source, text))
        self.words = found.pop("", [])
        if pictures and not self.words and _HIDDEN in found:
            self.words = found.pop(_HIDDEN)
            self.warnings += [
                f"Page {number} is a scan, read from its OCR text; check it against the picture"
            ]
        elif not self.words:
            self.warnings += [f"Left out page {number}: it has no text layer, so it is blank or scanned"]
        elif pictures:
            self.warnings += [f"Left out {pictures} picture(s) on page {number}"]
        for what, words in found.items():
            left_out = ("" if what == _ROTATED else " ").join(word.text for word in words)
            self.warnings += [f"Left out {what} on page {number}: {quoted(left_out)}"]
        if any(UNREADABLE in word.text for word in self.words):
            self.warnings += [
                f"Page {number} has characters that its fonts do not name, kept as {UNREADABLE}"
            ]

    def _read_drawings(self, source: Any) -> int:
        """Note the ruled lines and what white text can stand on, and count the pictures."""
        painted = [raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_SHADING]
        figures = source.get_objects([*painted, raw.FPDF_PAGEOBJ_FORM])
        types = [drawn.type for drawn in islice(figures, MAX_PAGE_FIGURES + 1)]
        if len(types) > MAX_PAGE_FIGURES:
            raise ValidationError(f"page {self.number} has more than {MAX_PAGE_FIGURES:,} drawings")
        for drawn in source.get_objects([raw.FPDF_PAGEOBJ_PATH, *painted]):
            place, outer, is_path = PdfMatrix(), drawn, drawn.type == raw.FPDF_PAGEOBJ_PATH
            while outer := outer.container:
                place = place.multiply(outer.get_matrix())
            place = place.multiply(self._view)
            raw.FPDFPath_GetDrawMode(drawn, filled := c_int(), stroked := c_int())
            if not is_path or (filled and min(_colour(drawn)[:3]) < 250):
                self._backgrounds.append(Box(*place.on_rect(*drawn.get_bounds())))
            for shape in _shapes(drawn, drawn.get_matrix().multiply(place)) if is_path else []:
                for box in map(Box.around, pairwise(shape) if stroked else [shape]):
                    thickness, length = sorted((box.right - box.left, box.bottom - box.top))
                    self.rules += [box] * (thickness <= 2.5 < length)
        return types.count(raw.FPDF_PAGEOBJ_IMAGE)

    def _read_annotations(self, source: Any, text: Any) -> dict[int, str]:
        """The address of each link that does not show it, by the index of its last character."""
        links: list[tuple[str, str, int]] = []
        for index in range(raw.FPDFPage_GetAnnotCount(source)):
            note, buffer = raw.FPDFPage_GetAnnot(source, index), (c_ushort * 2048)()
            if link := raw.FPDFAnnot_GetLink(note):
                raw.FPDFAction_GetURIPath(source.pdf, raw.FPDFLink_GetAction(link), buffer, 4096)
                raw.FPDFAnnot_GetRect(note, at := raw.FS_RECTF())
                address = bytes(buffer).rstrip(b"\0").decode(errors="replace")
                shown = text.get_text_bounded(at.left, at.bottom, at.right, at.top).strip()
                if links and links[-1][0] == address:  # A link that wraps has an annotation on each line
                    shown = links.pop()[1] + shown
                links.append((address, shown, text.get_index(at.right - 2, (at.top + at.bottom) / 2, 4, 4)))
            elif any(
                raw.FPDFAnnot_GetStringValue(note, key, buffer, 4096) > 2 for key in (b"Contents", b"V")
            ):
                said = quoted(bytes(buffer).decode("utf-16-le", "replace").rstrip("\0"))
                self.warnings.append(f"Left out a comment or form field on page {self.number}: {said}")
            raw.FPDFPage_CloseAnnot(note)
        return {end: to for to, shown, end in links if hides(shown, to)}

    def _read_words(self, text: Any, links: dict[int, str]) -> dict[str, list[TextRun]]:
        """The page's words, by the reason for leaving them out."""
        if text.count_chars() > MAX_PAGE_GLYPHS:
            raise ValidationError(f"page {self.number} has more than {MAX_PAGE_GLYPHS:,} characters")
        found: dict[str, list[TextRun]] = defaultdict(list)
        words, at, current = found[""], raw.FS_RECTF(), 0
        a, _, c, _, e, _ = self._view.get()
        for index in range(text.count_chars()):
            code, drawn = raw.FPDFText_GetUnicode(text, index), raw.FPDFText_GetTextObject(text, index)
            letter = "-" if code == 2 else chr(min(code, 0x10FFFF))  # 2 is a hyphen that ends a line
            if letter.isspace() or not drawn:
                if words and not raw.FPDFText_IsGenerated(text, index):
                    words[-1].text += " "
            else:
                if current != (current := addressof(drawn.contents)):
                    reason, baseline, size, bold = self._look(text, index, drawn)
                    strikes = [r for r in self.rules if 0.18 * size < baseline - r.top < 0.42 * size]
                raw.FPDFText_GetLooseCharBox(text, index, at)
                left, right = sorted((a * at.left + c * at.top + e, a * at.right + c * at.bottom + e))
                struck = any(r.left < (left + right) / 2 < r.right and r.bottom < baseline for r in strikes)
                words = found[reason or "struck-through text" * struck]
                letter = UNREADABLE if code < 32 and code != 2 else letter.encode(errors="replace").decode()
                _extend(words, TextRun(letter, left, right, baseline, size, bold))
            if index in links and words:
                stem = words[-1].text.rstrip(".,;: ")
                words[-1].text = f"{stem} ({links[index]}){words[-1].text[len(stem) :]}"
        return found

    def _look(self, text: Any, index: int, drawn: Any) -> tuple[str, float, float, bool]:
        """Why a piece of text is left out, or "", then its baseline, its size and whether it is bold."""
        raw.FPDFText_GetMatrix(text, index, matrix := raw.FS_MATRIX())
        raw.FPDFText_GetCharOrigin(text, index, across := c_double(), up := c_double())
        raw.FPDFText_GetFontInfo(text, index, font := create_string_buffer(128), 128, None)
        place = PdfMatrix.from_raw(matrix).multiply(self._view)
        x, y = self._view.on_point(across.value, up.value)
        size = round(abs(raw.FPDFText_GetFontSize(text, index) * place.d), 1)
        mode, (*colour, opacity) = raw.FPDFTextObj_GetTextRenderMode(drawn), _colour(drawn)
        white = min(colour) >= 250 and not any(box.holds(x + 1, y - size / 3) for box in self._backgrounds)
        unseen = mode in (3, 7) or size < 3 or white or not opacity or not self.box.holds(x + 5, y)
        bold = mode == 2 or bool(re.search(rb"(?i)bold|black|heavy|demi|cmbx|-medi$", font.value))
        return _ROTATED if abs(place.b) > abs(place.a) / 20 else _HIDDEN * unseen, y, size, bold


def _extend(words: list[TextRun], glyph: TextRun) -> None:
    if (
        words
        and (last := words[-1]).text[-1] != " "
        and abs(last.baseline - glyph.baseline) < 0.6 * last.size
    ):
        # Word processors set a small gap between Korean and digits or Latin letters. It is no space.
        scripts = ("가" <= last.text[-1] <= "힣") != ("가" <= glyph.text <= "힣")
        if -last.size < glyph.left - last.right < (0.3 if scripts else 0.13) * last.size:
            lift = (last.baseline - glyph.baseline) / last.size
            if lift < -0.15 and last.size < glyph.size:  # It follows a footnote's number
                last.text, last.baseline, last.size = raised(last.text) + " ", glyph.baseline, glyph.size
            last.text += raised(glyph.text) if lift > 0.15 and glyph.size < last.size else glyph.text
            last.right = glyph.right
            return
    words.append(glyph)


def _colour(drawn: Any) -> list[int]:
    parts = [c_uint(), c_uint(), c_uint(), c_uint(255)]
    raw.FPDFPageObj_GetFillColor(drawn, *parts)
    return [part.value for part in parts]


def _shapes(path: Any, place: Any) -> list[list[tuple[float, float]]]:
    shapes: list[list[tuple[float, float]]] = []
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        if not shapes or raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_MOVETO:
            shapes.append([])
        raw.FPDFPathSegment_GetPoint(segment, x := c_float(), y := c_float())
        shapes[-1].append(place.on_point(x.value, y.value))
    return shapes
