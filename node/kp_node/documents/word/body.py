"""The text of a Word file in reading order, as it reads with every tracked change accepted."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from lxml.etree import _Element as Element

from kp_node.documents.document import DocumentMetadata, ParseResult, hides, quoted
from kp_node.documents.labels import raised, split_label
from kp_node.documents.outline import Passage, Piece, check_size, flat, outline, table_pieces
from kp_node.documents.word.archive import W, WordFile, value, whole
from kp_node.documents.word.numbering import Numbering
from kp_node.documents.word.styles import Settings, Styles, indent_of, is_on, settings_of
from kp_proto.limits import MAX_TABLE_COLUMNS

_LINK_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_CORE = "{http://purl.org/dc/elements/1.1/}"
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_SYMBOLS = {"F0A3": "≤", "F0B3": "≥", "F0B1": "±", "F0B0": "°", "F0AE": "→", "F0E0": "→", "F0E8": "→"}
_LINK_FIELD = re.compile(r'\s*HYPERLINK\s+"([^"]+)"')


@dataclass
class _Run:
    text: str
    size: float = 0
    bold: bool = False
    left_out_as: str = ""


@dataclass
class _Paragraph:
    settings: Settings
    runs: list[_Run] = field(default_factory=list)
    attached: list[Piece] = field(default_factory=list)
    """Text boxes and footnotes, which follow the paragraph."""
    fields: list[str] = field(default_factory=list)
    """The instructions of the fields that are open."""


def read_word(content: bytes) -> ParseResult:
    file = WordFile(content)
    reader = _Reader(file)
    pieces = [piece for body in file.document.iterchildren(W + "body") for piece in reader.pieces(body)]
    for tag, what in (("hdr", "a page header"), ("ftr", "a page footer"), ("comment", "a comment")):
        for element in file.elements(W + tag):
            reader.leave_out(what, _plain(element))
    about = {_name(entry): entry.text for entry in file.elements(_CORE + "title", _CORE + "creator")}
    return outline(pieces, DocumentMetadata(about.get("title"), about.get("creator")), reader.warnings)


class _Reader:
    def __init__(self, file: WordFile) -> None:
        self.warnings: list[str] = []
        self._links = file.links
        self._styles = Styles(file)
        self._numbering = Numbering(file)
        self._notes = {
            (f"{kind}Reference", note.get(W + "id")): note
            for kind in ("footnote", "endnote")
            for note in file.elements(W + kind)
        }
        self._counts: Counter[str] = Counter()

    def leave_out(self, what: str, text: str) -> None:
        if text.strip():
            self.warnings.append(f"Left out {what}: {quoted(text)}")

    def pieces(self, parent: Element) -> Iterator[Piece]:
        for child in parent:
            match _name(child):
                case "p":
                    yield from self._paragraph(child)
                case "tbl":
                    yield from self._table(child)
                case "sdt" if (
                    value(child.find(f"{W}sdtPr/{W}docPartObj"), "docPartGallery") == "Table of Contents"
                ):
                    self.leave_out("the table of contents", _plain(child))
                case "altChunk":
                    self.warnings.append("Left out an embedded document; save the file in Word to merge it")
                case _ if self._is_read(child):
                    yield from self.pieces(child)

    def _is_read(self, element: Element) -> bool:
        """Whether to look inside a wrapper, such as a content control or a tracked change."""
        name = _name(element)
        if name in ("del", "moveFrom") or (name == "tr" and element.find(f"{W}trPr/{W}del") is not None):
            self.leave_out("a tracked deletion", _plain(element))
            return False
        if name == "sdt" and value(element.find(W + "sdtPr"), "showingPlcHdr") in ("", "1", "true"):
            self.leave_out("the prompt of an empty form field", _plain(element))
            return False
        return name != "Fallback" and not name.endswith("Pr")  # A fallback repeats the choice before it

    def _count(self, length: int) -> None:
        self._counts.update(paragraphs=1, length=length)
        check_size(self._counts["paragraphs"], self._counts["length"])

    def _paragraph(self, element: Element) -> Iterator[Piece]:
        properties = element.find(W + "pPr")
        own = settings_of(properties)
        styled = self._styles.of_paragraph(own.get("pStyle"))
        paragraph = _Paragraph(styled | own)
        self._read_inline(element, paragraph, _Run(""))
        lines: list[list[_Run]] = [[]]
        for reason, runs in groupby(paragraph.runs, lambda run: run.left_out_as):
            if reason:
                self.leave_out(reason, "".join(run.text for run in runs))
                continue
            for run in runs:
                first, *others = (_Run(text, run.size, run.bold) for text in run.text.split("\n"))
                lines[-1].append(first)
                lines += [[other] for other in others]
        lines = [line for line in lines if any(run.text.strip() for run in line)]
        # A paragraph whose mark is deleted or hidden takes no number.
        mark = None if properties is None else properties.find(W + "rPr")
        if lines or all(value(mark, gone) is None for gone in ("del", "moveFrom", "vanish")):
            label, listed = self._numbering.advance(styled | own, own.get("pStyle"))
            settings = styled | listed | own
            level = whole(settings.get("outlineLvl"), 9) + 1
            for line in lines:
                passage = _passage(line, label, settings)
                passage.level = level if 0 <= level <= 9 else None
                self._count(len(passage.text))
                yield passage
                label = ""
        yield from paragraph.attached

    def _read_inline(self, parent: Element, into: _Paragraph, look: _Run) -> None:
        def add(text: str) -> None:
            into.runs.append(_Run(text, look.size, look.bold, look.left_out_as))

        for child in parent:
            match name := _name(child):
                case "r":
                    self._read_run(child, into)
                case "t":
                    add(child.text or "")
                case "sym":
                    add(_SYMBOLS.get(child.get(W + "char", "").upper(), "□"))
                case "hyperlink":
                    self._read_inline(child, into, look)
                    self._add_address(into, self._links.get(child.get(_LINK_ID, ""), ""))
                case "fldChar" if child.get(W + "fldCharType") == "begin":
                    into.fields.append("")
                case "instrText" if into.fields:
                    into.fields[-1] = (into.fields[-1] + (child.text or ""))[:4096]
                case "fldChar" if child.get(W + "fldCharType") == "end" and into.fields:
                    if link := _LINK_FIELD.match(into.fields.pop()):
                        self._add_address(into, link[1])
                case "footnoteReference" | "endnoteReference" if not look.left_out_as:
                    if (note := self._notes.pop((name, child.get(W + "id")), None)) is not None:
                        self._counts["notes"] += 1
                        add(mark := raised(str(self._counts["notes"])))
                        into.attached.append(Passage(f"{mark} {flat(self.pieces(note))}", literal=True))
                case "drawing" | "pict" | "object":
                    self._read_drawing(child, into, look)
                case _ if name in _CHARACTERS:
                    add(_CHARACTERS[name])
                case _ if self._is_read(child):
                    self._read_inline(child, into, look)

    def _add_address(self, paragraph: _Paragraph, address: str) -> None:
        shown = "".join(run.text for run in paragraph.runs[-20:])
        if shown and hides(shown, address):
            self._count(len(address))
            paragraph.runs.append(replace(paragraph.runs[-1], text=f" ({address})"))

    def _read_run(self, run: Element, into: _Paragraph) -> None:
        own = settings_of(run.find(W + "rPr"))
        settings = into.settings | self._styles.inherited(own.get("rStyle", "")) | own
        look = _Run("", whole(settings.get("sz")) / 2, is_on(settings, "b"))
        white = settings.get("color", "").upper() == "FFFFFF" and "highlight" not in settings
        on_paper = white and next(run.iterancestors(W + "tc", W + "txbxContent"), None) is None
        if is_on(settings, "vanish") or 0 < look.size < 3 or on_paper:
            look.left_out_as = "hidden text"
        elif is_on(settings, "strike") or is_on(settings, "dstrike"):
            look.left_out_as = "struck-through text"
        start = len(into.runs)
        self._read_inline(run, into, look)
        if settings.get("vertAlign") == "superscript":
            for added in into.runs[start:]:
                added.text = raised(added.text)

    def _read_drawing(self, drawing: Element, into: _Paragraph, look: _Run) -> None:
        if look.left_out_as:
            self.leave_out(look.left_out_as, _plain(drawing))
            return
        boxes = list(self._within(drawing, "txbxContent"))
        into.attached += [piece for box in boxes for piece in self.pieces(box)]
        if not boxes or drawing.find(".//{*}blip") is not None:
            self._counts["pictures"] += 1
            described = next((about.get("descr") for about in drawing.iter("{*}docPr")), None)
            self.warnings.append(
                f"Left out picture {self._counts['pictures']}"
                + (f": {quoted(described)}" if described else "")
            )

    def _within(self, parent: Element, name: str) -> Iterator[Element]:
        for child in parent:
            if self._is_read(child):
                yield from [child] if _name(child) == name else self._within(child, name)

    def _table(self, table: Element) -> Iterator[Piece]:
        rows: list[list[list[Piece]]] = []
        for row in self._within(table, "tr"):
            skipped = whole(value(row.find(W + "trPr"), "gridBefore"))
            cells: list[list[Piece]] = [[]] * min(skipped, MAX_TABLE_COLUMNS)
            for cell in self._within(row, "tc"):
                properties, pieces = cell.find(W + "tcPr"), list(self.pieces(cell))
                if not pieces and value(properties, "vMerge") in ("", "continue") and rows:
                    pieces = next(iter(rows[-1][len(cells) :]), [])
                    self._count(len(flat(pieces)))
                span = min(whole(value(properties, "gridSpan"), 1), MAX_TABLE_COLUMNS)
                cells += [pieces] + [[]] * (span - 1)
                self._counts["cells"] += 1
                check_size(self._counts["cells"] + len(cells), 0)
            self._counts["cells"] += cells.count([])
            rows.append(cells)
        return table_pieces(rows)


def _passage(runs: list[_Run], label: str, settings: Settings) -> Passage:
    text = "".join(run.text for run in runs)
    blank = text[: len(text) - len(text.lstrip())]
    indent = indent_of(settings) + 36 * blank.count("\t") + 3 * blank.count(" ")
    # The look of a typed number says nothing about its line.
    if not split_label(runs[0].text.strip() + " ")[1] and any(run.text.strip() for run in runs[1:]):
        runs = runs[1:]
    worded = [run for run in runs if run.size and re.search(r"[^\W¹²³⁰⁴-⁹]", run.text)] or runs
    size, bold = min(run.size for run in worded), all(run.bold for run in worded)
    return Passage(text, label, indent, size, bold, in_contents="contents" in settings)


def _plain(element: Element) -> str:
    found = element.iter(W + "t", W + "delText", W + "p", W + "tab")
    return "".join(part.text or "" if _name(part) in ("t", "delText") else " " for part in found)


def _name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]
