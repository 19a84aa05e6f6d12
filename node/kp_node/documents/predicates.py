"""Whether a condition, written for people, holds for a test case's input. Its text is never executed.

The answer is None wherever the wording is not one that is understood in full.
"""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from kp_node.documents.document import squashed
from kp_proto.limits import MAX_CONDITION_LENGTH

Facts = dict[str, Any]

_NUMBER = r"[$€£₩]?(-?\d{1,15}(?:,\d{3})*(?:\.\d+)?)(?: ?(천만|백만|[만천억]|k\b))?"
_SCALE = {None: 1, "k": 1e3, "천": 1e3, "만": 1e4, "백만": 1e6, "천만": 1e7, "억": 1e8}
_UNIT = r" ?([a-z%°]+|(?!이상|이하|초과|미만)[가-힣]+?)??"
_ENDING = r"(?:이면|인 경우|일 경우|일 때|인 때|하면|하는 경우|한 경우| ?시)?"
_Test = Callable[[float, float], bool]
_COMPARISONS: list[tuple[_Test, str, str]] = [
    (
        operator.ge,
        r">=|≥|at least|no less than|not less than",
        r"or more|or above|or higher|and above|and over|이상",
    ),
    (
        operator.le,
        r"<=|≤|at most|up to|no more than|not more than",
        r"or less|or below|or fewer|or lower|이하",
    ),
    (operator.gt, r">|over|above|more than|greater than|exceeds?", r"[을를]? ?초과|[을를]? ?넘으면"),
    (operator.lt, r"<|under|below|less than|fewer than", r"미만"),
    (operator.ne, r"!=|≠", r"(?!)"),
    (operator.eq, r"==?|equals|exactly", r"(?!)"),
]
_FORMS = [
    (test, re.compile(form))
    for test, before, after in _COMPARISONS
    for form in (
        rf"(.*?) ?(?<![a-z<>!=])(?:{before}) ?{_NUMBER}{_UNIT}",
        rf"(.*?) ?(?<![\d.,]){_NUMBER}{_UNIT} ?(?:{after}){_ENDING}",
    )
]
_RANGE = re.compile(rf"(.*?) ?(?:between |from )?(?<![\d.,]){_NUMBER} ?(?:to|and|[-–~]) ?{_NUMBER}{_UNIT}")
_KOREAN_RANGE = re.compile(r"(?<=이상|초과) (?=\d)")
_EQUALITY = re.compile(rf"(.+?)(?: (is not|!=)| is| ?==?|:|[이가은는]) (.+?){_ENDING}")
_AND = re.compile(r"; | and (?!above|over$)| && | 그리고 |(?<=이고) ")
_OR = re.compile(r" or (?!more\b|less\b|above$|below$|higher$|lower$|fewer$)| \|\| | 또는 ")
_FILLER = re.compile(r"\b(?:the|an?|is|are)\b|[이가은는]$")
_COMPOUND = re.compile(r"\b(?:and|or|not|no|never|unless|except|without|또는|그리고)\b|n't|[;,&|<>=\d]|이고 ")
_CURRENCIES = {"원", "dollars", "usd", "eur", "euros", "krw", "gbp", "%"}


def facts_of(given: dict[str, Any]) -> Facts:
    """The input's values by key, with nested objects opened."""
    facts: Facts = {}
    pending = [("", given)]
    while pending:
        path, found = pending.pop()
        for key, value in found.items():
            if isinstance(value, dict):
                pending.append((f"{path}{key} ", value))
            else:
                facts[f"{path}{key}".casefold().replace("_", " ")] = value
    return facts


def is_named(condition: str, facts: Facts) -> bool:
    """Whether the input gives the condition itself as a value, as {"severity": "high"} does for "High"."""
    values = (item for value in facts.values() for item in (value if isinstance(value, list) else [value]))
    return any(isinstance(value, str) and same_words(value, condition) for value in values)


def same_words(one: str, other: str) -> bool:
    def words(text: str) -> list[str]:
        return re.findall(r"-?\d+(?:\.\d+)?|[^\W\d_]+|[<>=≤≥≠!+]", re.sub(r"\bthe\b", "", text.casefold()))

    return bool(words(one)) and words(one) == words(other)


def holds(condition: str, facts: Facts, context: str) -> bool | None:
    """`context` is the node's instruction, which names the subject of a bare "over 500"."""
    text, context = condition.casefold().replace("_", " ").strip(" ."), context.casefold()
    if len(text) > MAX_CONDITION_LENGTH:
        return None
    if (whole := _clause(text, facts, context)) is not None:
        return whole
    every, some = _AND.split(_KOREAN_RANGE.sub("; ", text)), _OR.split(text)
    if (len(every) > 1) == (len(some) > 1):  # "A and B or C" can be read in two ways
        return None
    clauses = every if len(every) > 1 else some
    # In "amount is over 5 and under 9" the first clause names the subject of the second.
    answers = [_clause(clause.removesuffix("이고"), facts, f"{clauses[0]} {context}") for clause in clauses]
    decisive = len(some) > 1
    return decisive if decisive in answers else None if None in answers else not decisive


def _clause(text: str, facts: Facts, context: str) -> bool | None:
    if isinstance(flag := _only(v for key, v in facts.items() if _subject(key) == _subject(text)), bool):
        return flag
    if (span := _RANGE.fullmatch(text)) and (value := _number(span[1], span[6], facts, context)) is not None:
        return _amount(span[2], span[3] or span[5]) <= value <= _amount(span[4], span[5])
    for test, form in _FORMS:
        found = form.fullmatch(text)
        if found and (value := _number(found[1], found[4], facts, context)) is not None:
            return test(value, _amount(found[2], found[3]))
    if found := _EQUALITY.fullmatch(text):
        stated, wanted = _fact(found[1], facts), found[3].strip("\"'")
        if isinstance(stated, str | bool | int):
            if same_words(str(stated), wanted):
                return not found[2]
            if isinstance(stated, str) and all(re.fullmatch(r"[\w-]+", word) for word in (wanted, stated)):
                return bool(found[2])
    return None


def _subject(text: str) -> str:
    return squashed(_FILLER.sub("", text.strip()))


def _fact(subject: str, facts: Facts) -> Any:
    """The value whose key is the subject, or else the one whose key ends it: "amount" for "refund amount"."""
    if _COMPOUND.search(subject):
        return None
    name = _subject(subject)
    exact = [value for key, value in facts.items() if _subject(key) == name]
    words = f" {_FILLER.sub('', subject.strip()).strip(' :')}"
    return _only(
        exact or (v for key, v in facts.items() if words.endswith(f" {key}") or f" {key}".endswith(words))
    )


def _number(subject: str, unit: str | None, facts: Facts, context: str) -> float | None:
    numbers = {key: value for key, value in facts.items() if type(value) in (int, float)}
    # "over 2 hours" says nothing of {"delay": 90}, but does of {"delay_hours": 3}.
    if unit and unit not in _CURRENCIES:
        numbers = {key.removesuffix(unit).strip(): n for key, n in numbers.items() if key.endswith(unit)}
    mentioned = (n for key, n in numbers.items() if re.search(rf"\b{re.escape(key)}(?![a-z])", context))
    value = _fact(subject, numbers) if _subject(subject) else _only(mentioned)
    return value if isinstance(value, int | float) else None


def _amount(digits: str, scale: str | None) -> float:
    return float(digits.replace(",", "")) * _SCALE[scale]


def _only(values: Iterable[Any]) -> Any:
    found = list(values)
    return found[0] if len(found) == 1 else None
