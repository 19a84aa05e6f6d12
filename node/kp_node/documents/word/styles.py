"""What a Word paragraph or run inherits from its styles."""

import re

from lxml.etree import _Element as Element

from kp_node.documents.word.archive import W, WordFile, value, whole

Settings = dict[str, str]
"""Formatting, flattened: {"sz": "24", "left": "720", "numId": "3"}."""

_HEADING = re.compile(r"(?:heading|제목|개요|überschrift|titre|título|titolo|見出し|标题|標題) ?([1-9])")
_CONTENTS = re.compile(r"(?:toc|목차|contents) ?(?:[1-9]|heading|제목)")
_INDENTS = {"left": "left", "start": "left", "hanging": "hanging", "firstLine": "first"}


def settings_of(properties: Element | None) -> Settings:
    """What a w:pPr or w:rPr sets itself."""
    found: Settings = {}
    for child in () if properties is None else properties:
        match name := str(child.tag).removeprefix(W):
            case "shd" if child.get(W + "fill", "auto").upper() not in ("AUTO", "FFFFFF"):
                found["highlight"] = "1"
            case "numPr":
                found |= settings_of(child)
            case "ind":
                found |= {key: twips for side, key in _INDENTS.items() if (twips := child.get(W + side))}
            case _:
                found[name] = child.get(W + "val", "1")
    return found


def is_on(settings: Settings, name: str) -> bool:
    return settings.get(name, "0") not in ("0", "false", "off")


def indent_of(settings: Settings) -> float:
    """Where the first line starts, in points."""
    first = -whole(settings.get("hanging")) or whole(settings.get("first"))
    return (whole(settings.get("left")) + first) / 20


class Styles:
    def __init__(self, file: WordFile) -> None:
        self._styles = {style.get(W + "styleId", ""): style for style in file.elements(W + "style")}
        self._resolved: dict[str, Settings] = {}
        self._defaults: Settings = {"sz": "20"}
        for defaults in file.elements(W + "docDefaults"):
            self._defaults |= settings_of(defaults.find(f"{W}rPrDefault/{W}rPr"))
        default = (key for key, style in self._styles.items() if style.get(W + "default") in ("1", "true"))
        self._normal = next((key for key in default if self._styles[key].get(W + "type") == "paragraph"), "")

    def of_paragraph(self, style: str | None) -> Settings:
        return self._defaults | self.inherited(style if style and style in self._styles else self._normal)

    def inherited(self, key: str) -> Settings:
        if key not in self._resolved:
            chain: list[Element] = []
            parent: str | None = key
            while parent and parent in self._styles and len(chain) < 20:
                chain.append(self._styles[parent])
                parent = value(chain[-1], "basedOn")
            self._resolved[key] = {name: v for style in reversed(chain) for name, v in _own(style).items()}
        return self._resolved[key]


def _own(style: Element) -> Settings:
    name = (value(style, "name") or "").lower()
    found: Settings = {}
    if heading := _HEADING.fullmatch(name):
        found["outlineLvl"] = str(int(heading[1]) - 1)
    found |= settings_of(style.find(W + "pPr")) | settings_of(style.find(W + "rPr"))
    if name in ("title", "제목"):
        found["outlineLvl"] = "-1"
    if _CONTENTS.fullmatch(name):
        found["contents"] = "1"
    return found
