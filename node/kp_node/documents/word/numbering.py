"""Word's automatic numbers, which a file does not store: each is counted from the paragraphs before it."""

import re
from collections import defaultdict

from lxml.etree import _Element as Element

from kp_node.documents.document import BULLET
from kp_node.documents.labels import CHOSUNG, CIRCLED, GANADA, LETTERS, roman
from kp_node.documents.word.archive import W, WordFile, value, whole
from kp_node.documents.word.styles import Settings, settings_of

_ALPHABETS = {"lowerLetter": LETTERS, "upperLetter": LETTERS.upper(), "ganada": GANADA, "chosung": CHOSUNG}


class Numbering:
    def __init__(self, file: WordFile) -> None:
        schemes = {s.get(W + "abstractNumId"): s for s in file.elements(W + "abstractNum")}
        by_style = {value(scheme, "styleLink"): key for key, scheme in schemes.items()}
        levels = {key: _by_depth(scheme, "lvl") for key, scheme in schemes.items()}
        self._levels: dict[str, dict[int, Element]] = {}
        self._restarts: dict[str, dict[int, int]] = defaultdict(dict)
        self._counts: dict[str, dict[int, int]] = {}
        # Lists of one scheme count on from each other, unless one overrides its start.
        shared: dict[str | None, dict[int, int]] = defaultdict(dict)
        for instance in file.elements(W + "num"):
            key, scheme = instance.get(W + "numId", ""), value(instance, "abstractNumId")
            if linked := value(schemes.get(scheme), "numStyleLink"):
                scheme = by_style.get(linked)
            self._levels[key], self._counts[key] = dict(levels.get(scheme, {})), shared[scheme]
            for depth, override in _by_depth(instance, "lvlOverride").items():
                self._levels[key] |= _by_depth(override, "lvl")
                if start := value(override, "startOverride"):
                    self._restarts[key][depth] = whole(start)

    def advance(self, paragraph: Settings, style: str | None) -> tuple[str, Settings]:
        """Count a paragraph. Gives its label, or "", and the indent of its list level."""
        key = paragraph.get("numId", "")
        levels = self._levels.get(key, {})
        styled = (depth for depth, level in levels.items() if style and value(level, "pStyle") == style)
        depth = whole(paragraph.get("ilvl"), next(styled, 0))
        if depth not in levels:
            return "", {}
        counts = self._counts[key]

        def start(at: int) -> int:
            return whole(value(levels.get(at), "start"))

        for outer in range(depth):
            counts.setdefault(outer, start(outer))
        counts[depth] = self._restarts[key].pop(depth, counts.get(depth, start(depth) - 1) + 1)
        for inner in range(depth + 1, 9):
            if depth < whole(value(levels.get(inner), "lvlRestart"), inner):
                counts.pop(inner, None)

        def written(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            legal = value(levels[depth], "isLgl") in ("", "1", "true")
            return _written(counts.get(at, start(at)), None if legal else value(levels.get(at), "numFmt"))

        indent = {"left": str(720 * depth)} | settings_of(levels[depth].find(W + "pPr"))
        if value(levels[depth], "numFmt") == "bullet":
            return BULLET, indent
        return re.sub(r"%([1-9])", written, (value(levels[depth], "lvlText") or "")[:100]).strip(), indent


def _by_depth(parent: Element, tag: str) -> dict[int, Element]:
    found = {whole(child.get(W + "ilvl")): child for child in parent.iterchildren(W + tag)}
    return {depth: child for depth, child in found.items() if 0 <= depth < 9}


def _written(number: int, form: str | None) -> str:
    match form:
        case str() if form in _ALPHABETS and 0 < number < 400:
            rounds, place = divmod(number - 1, len(_ALPHABETS[form]))
            return _ALPHABETS[form][place] * (rounds + 1 if form.endswith("Letter") else 1)
        case "decimalEnclosedCircle" if 0 < number <= len(CIRCLED):
            return CIRCLED[number - 1]
        case "lowerRoman" | "upperRoman" if 0 < number < 400:
            return roman(number) if form == "lowerRoman" else roman(number).upper()
        case "decimalZero":
            return f"{number:02}"
        case "none":
            return ""
    return str(number)
