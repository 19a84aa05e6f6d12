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
_SPELT = {
    word: number
    for number, words in {
        0.5: "half an|half a|반",
        1: "a|an|one|the next|next|the same|same|한",
        2: "two|두",
        3: "three|세",
        4: "four|네",
        5: "five|다섯",
        6: "six|여섯",
        7: "seven",
        8: "eight",
        9: "nine",
        10: "ten",
        12: "twelve",
        14: "fourteen",
        15: "fifteen",
        20: "twenty",
        24: "twenty-four",
        30: "thirty",
        45: "forty-five",
        48: "forty-eight",
        60: "sixty",
        90: "ninety",
    }.items()
    for word in words.split("|")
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
    r"(?:\b(?:within|in|by|no later than|not later than|at most)"
    r"|(?:sla|deadline|기한|time limit):?) (?:the |\d+ ?(?:-|–|to) ?)?$"
)
_AFTER = re.compile(r" ?(?:이내|내(?:에|로|\b)|안(?:에|으로)|중(?:에|으로)|까지)")
_RELATIVE = re.compile(r" ?(?:before|prior|ahead|in advance|ago|전)")
_AT_ONCE = re.compile(r"\b(?:immediate(?:ly)?|at once|right away|without delay)\b|즉시|즉각|지체 ?없이")


def deadlines(action: str) -> list[float]:
    """The limits that a sentence sets: "within 2 hours" is one, and "lock it for 2 hours" is not."""
    text = action.lower()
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
