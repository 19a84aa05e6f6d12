"""The numbers and bullets that people put in front of a step."""

import re
from typing import NamedTuple

from kp_node.documents.document import BULLET

GANADA = "가나다라마바사아자차카타파하"
CHOSUNG = "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ"
CIRCLED = "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳"
LETTERS = "abcdefghijklmnopqrstuvwxyz"
_SERIES = (GANADA, CHOSUNG, CIRCLED, LETTERS, LETTERS.upper(), "㉮㉯㉰㉱㉲㉳㉴㉵", "ⅠⅡⅢⅣⅤⅥⅦⅧⅨⅩⅪⅫ")
_SYMBOL = rf"(?:\d{{1,3}}|[a-zA-Z{GANADA}{CHOSUNG}Ⅰ-Ⅻ]|[ivx]{{2,5}}|[IVX]{{2,5}})"
# "1.5 hours" and "2.5 %" are quantities.
_UNIT = r"(?:[a-z%]|(?:시간|일|분|배|만|억)(?:\s|원|$))"
_LABEL = re.compile(
    rf"""(?P<bullet>[•◦▪▫■□●○◆◇▶►▷‣⁃∙·ㆍ❍✓✔☐☑☒➢➔➤\ue000-\uf8ff]|[-–—*+ㅇ](?=\s)|o(?=\t))
    | (?i:step)\s*\#?\d{{1,3}}(?:\.\d{{1,3}})*(?:\s*[:.)–—-]|(?=\t|$|\s+[A-Z가-힣]))
    | (?:(?:제\s*)?\d{{1,3}}\s*단계|단계\s*\d{{1,3}})(?:\s*[:.)–—-]|(?=\s|$))
    | 제\s*\d{{1,3}}\s*[편장절조](?:의\s*\d{{1,2}})?(?=[\s(（\[【]|$)(?!\s*제\s*\d)
    | [①-⑳㉮-㉵]
    | \d{{1,2}}(?:[.-]\d{{1,3}}){{1,5}}[.)](?=\s)
    | \d{{1,2}}(?:\.\d{{1,2}}){{1,5}}(?=\t|\s+(?!{_UNIT})[^\s/±–-])
    | \({_SYMBOL}\)(?=\s|[가-힣])
    | {_SYMBOL}[.)](?=\s|$)
    | \d{{1,3}}[.)](?=[A-Z가-힣])
    | (?:\d{{1,2}}|[a-z])(?=\t)
    | \d{{1,2}}\ ?[-–—](?=\ (?!(?:and|or|to)\ \d)[^\W\d])""",
    re.VERBOSE,
)
_COUNTER = re.compile(rf"\d+(?=\D*$)|(?<!\w){_SYMBOL}(?!\w|.*\d)|[①-⑳㉮-㉵]")
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Position(NamedTuple):
    """Where a label stands in a series: "(c)" is the third of the series "(a)"."""

    series: str
    number: int


def split_label(text: str) -> tuple[str, str]:
    """The label that a line starts with, or "", and the rest of it."""
    if not (found := _LABEL.match(text)):
        return "", text
    return BULLET if found["bullet"] else found[0], text[found.end() :].strip()


def positions(label: str) -> list[Position]:
    """Each way to read a label, the earliest in its series first: "i." is 1 or 9."""
    if not (found := _COUNTER.search(label)):
        return [Position(label, 0)]
    symbol = found[0]
    counts = [("1", int(symbol[:9]))] if symbol.isdecimal() else []
    counts += [(series[0], series.index(symbol) + 1) for series in _SERIES if symbol in series]
    if symbol.lower() in _ROMAN:
        counts.append(("i" if symbol.islower() else "I", _ROMAN[symbol.lower()]))
    before, after = re.sub(r"\d+", "1", label[: found.start()]), label[found.end() :]
    readings = [Position(f"{before}{first}{after}".replace(" ", "").rstrip(".:"), n) for first, n in counts]
    return sorted(readings, key=lambda reading: reading.number) or [Position(label, 0)]


def roman(number: int) -> str:
    hundreds, rest = divmod(number % 400, 100)
    tens = ("", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc")[rest // 10]
    return "c" * hundreds + tens + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[rest % 10]


def raised(digits: str) -> str:
    """Superscript digits, so that a footnote's mark never changes the number before it."""
    return digits.translate(_SUPERSCRIPTS)


_ROMAN = {roman(number): number for number in range(1, 40)}
