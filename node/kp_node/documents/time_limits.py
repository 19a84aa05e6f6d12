"""Time limits, in English and Korean, as minutes."""

import re

MINUTES = {"second": 1 / 60, "minute": 1, "hour": 60, "day": 1440, "week": 10_080}
"""A business day counts as a day and a business hour as an hour: nights and weekends are not added."""

_UNITS = {
    "second": r"seconds?|secs?|초",
    "minute": r"minutes?|mins?|m(?! of| from)|분(?!기)",
    "hour": r"hours?|hrs?|h|시간",
    "day": r"days?|d|영업일|근무일|일",
    "week": r"weeks?|wks?|주일?",
}
_ONE_TO_TEN = (
    "a|an|one|the next|next|the same|same|한,two|두,three|세,four|네,five|다섯,six|여섯,seven,eight,nine,ten"
)
_SPELT: dict[str, float] = {
    **{word: number for number, words in enumerate(_ONE_TO_TEN.split(","), 1) for word in words.split("|")},
    "half an": 0.5,
    "half a": 0.5,
    "반": 0.5,
    "twelve": 12,
    "fourteen": 14,
    "fifteen": 15,
    "twenty": 20,
    "twenty-four": 24,
    "thirty": 30,
    "forty-five": 45,
    "forty-eight": 48,
    "sixty": 60,
    "ninety": 90,
}
_NATIVE_DAYS = {"하루": 1, "당일": 1, "익일": 1, "익영업일": 1, "이틀": 2, "사흘": 3, "나흘": 4, "일주일": 7}
_NUMBER = r"\d{1,3}(?:,\d{3}){1,2}|\d{1,6}(?:\.\d{1,3})?"
_UNIT = rf"(?:{'|'.join(_UNITS.values())})(?![a-z])"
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
            total += _NATIVE_DAYS[native] * MINUTES["day"]
        else:
            name = next(name for name, pattern in _UNITS.items() if re.fullmatch(pattern, unit))
            total += (float(digits.replace(",", "")) if digits else _SPELT[spelt]) * MINUTES[name]
    return round(total, 3)
