"""Time limits, in English and Korean, as minutes."""

import re

# A business day counts as a day and a business hour as an hour: nights and weekends are not added.
_DAY = 1440
_UNITS = {
    r"seconds?|secs?|초": 1 / 60,
    r"minutes?|mins?|m(?! of| from)|분(?!기)": 1,
    r"hours?|hrs?|h|시간": 60,
    r"days?|d|영업일|근무일|일": _DAY,
    r"weeks?|wks?|주일?": 7 * _DAY,
}
_ONES = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_TEENS = ["ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_ENGLISH = [*_ONES, *_TEENS, "nineteen", *(f"{ten} {one}".strip() for ten in _TENS for one in ["", *_ONES])]
_SPELT: dict[str, float] = {
    **{word.replace(" ", joint): number for number, word in enumerate(_ENGLISH, 1) for joint in " -"},
    **{word: number for number, word in enumerate(["한", "두", "세", "네", "다섯", "여섯"], 1)},
    **dict.fromkeys(["a", "an", "the next", "next", "the same", "same"], 1),
    **dict.fromkeys(["half an", "half a", "반"], 0.5),
}
_NATIVE_DAYS = {"하루": 1, "당일": 1, "익일": 1, "익영업일": 1, "이틀": 2, "사흘": 3, "나흘": 4, "일주일": 7}
_NUMBER = r"\d{1,3}(?:,\d{3}){1,2}|\d{1,6}(?:\.\d{1,3})?"
_UNIT = rf"(?:{'|'.join(_UNITS)})(?![a-z])"
_AMOUNT = (
    rf"(?:(?<![\d.,/월])(?<!월 )({_NUMBER})"
    rf"|(?<![\w-])({'|'.join(sorted(_SPELT, key=len, reverse=True))})(?![a-z]))"
    rf"(?: \(\d+\))?[ -]?(?:(?:business|working|calendar|영업|근무)[ -]?)?({_UNIT})"
    rf"|({'|'.join(_NATIVE_DAYS)})"
)
_AMOUNTS = re.compile(_AMOUNT)
_SPAN = re.compile(rf"(?:{_AMOUNT})(?:(?: | and )?(?:{_AMOUNT})){{0,3}}")
_BEFORE = re.compile(
    r"(?:\b(?:within|in under|not? later than)"
    r"|\bby(?= the)|(?:sla|deadline|기한|time limit):?) (?:the |\d+ ?(?:-|–|to) ?)?$"
)
_AFTER = re.compile(r" ?(?:이내|내(?:에|로|\b)|안(?:에|으로)|중(?:에|으로)|까지)")
_RELATIVE = re.compile(r" ?(?:before|prior|ahead|in advance|ago|전)")
_AT_ONCE = re.compile(
    r"\b(?:immediately|^immediate$|at once|right away|without delay)\b"
    r"(?! (?:before|after|prior|follow|preced|above|below|adjacent|next))|즉시|즉각|지체 ?없이"
)
_NEGATED = re.compile(r"\b(?:not|never|cannot|no)\b(?! later)|n['’]t\b|않|말고|금지")


def deadlines(action: str) -> list[float]:
    """The limits that a sentence sets: "within 2 hours" is one, and "lock it for 2 hours" is not."""
    if _NEGATED.search(text := action.lower()):
        return []
    found = [
        _minutes(span[0])
        for span in _SPAN.finditer(text)
        if (_BEFORE.search(text[max(0, span.start() - 30) : span.start()]) or _AFTER.match(text, span.end()))
        and not _RELATIVE.match(text, span.end())
    ]
    return found or [0] * bool(_AT_ONCE.search(text))


def limits_in_cell(cell: str, header: str) -> list[float]:
    """The limits in a cell of a time column. A bare number takes the unit in the header."""
    text = cell.lower()
    if re.fullmatch(_NUMBER, text) and (
        unit := re.search(
            rf"(?:[(\[_]|in )(?:business |working )?({_UNIT})|\b(minutes|hours|days)\b", header.lower()
        )
    ):
        text += f" {unit[1] or unit[2]}"
    spans = [span for span in _SPAN.finditer(text) if not _RELATIVE.match(text, span.end())]
    return [_minutes(span[0]) for span in spans] or [0] * bool(_AT_ONCE.search(text))


def _minutes(span: str) -> float:
    total = 0.0
    for digits, spelt, unit, native in _AMOUNTS.findall(span):
        if native:
            total += _NATIVE_DAYS[native] * _DAY
        else:
            length = next(minutes for pattern, minutes in _UNITS.items() if re.fullmatch(pattern, unit))
            total += (float(digits.replace(",", "")) if digits else _SPELT[spelt]) * length
    return round(total, 3)
