"""A skill's `kp` settings. Whatever might be a setting gone astray is a problem, never ignored."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import StrEnum
from typing import Any

from yaml import MappingNode, Node, SequenceNode

from kp_proto.front_matter import FrontMatter, entries_of, text_of
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.limits import MAX_DELTA, MAX_EPSILON, MIN_DELTA, MIN_EPSILON
from kp_proto.names import NAME_RULE, is_name

METADATA_PREFIX = "kp."


class PrivacyUnit(StrEnum):
    """What one budget protects."""

    CONVERSATION = "conversation"
    SUBJECT = "subject"


@dataclass(frozen=True)
class SkillSettings:
    knowledge_capture: bool = False
    domain: str | None = None
    quality_threshold: float = 0.75
    privacy_level: PrivacyLevel = PrivacyLevel.PRIVATE
    visibility: Visibility = Visibility.ORG
    reward_eligible: bool = True
    epsilon: float | None = None
    """None leaves it to the node, as for `delta`."""
    delta: float | None = None
    privacy_unit: PrivacyUnit = PrivacyUnit.CONVERSATION


_NUMBER = re.compile(r"\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("should be true or false")
    return text.lower() in ("true", "yes", "on")


def _domain(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"should be a name of {NAME_RULE}")
    return text


def _number(low: float, high: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        if not _NUMBER.fullmatch(text) or not low <= float(text) <= high:
            raise ValueError(f"should be a number from {low:g} to {high:g}")
        return float(text)

    return read


def _choice(scale: type[StrEnum]) -> Callable[[str], StrEnum]:
    words = [value.value for value in scale]

    def read(text: str) -> StrEnum:
        if text.lower() not in words:
            raise ValueError(f"should be one of {', '.join(words)}{_hint(text, words)}")
        return scale(text.lower())

    return read


def _or_null(read: Callable[[str], object]) -> Callable[[str], object]:
    return lambda text: None if text.lower() in ("null", "~") else read(text)


_READERS: dict[str, Callable[[str], object]] = {
    "knowledge_capture": _flag,
    "domain": _or_null(_domain),
    "quality_threshold": _number(0, 1),
    "privacy_level": _choice(PrivacyLevel),
    "visibility": _choice(Visibility),
    "reward_eligible": _flag,
    "privacy_unit": _choice(PrivacyUnit),
    "epsilon": _or_null(_number(MIN_EPSILON, MAX_EPSILON)),
    "delta": _or_null(_number(MIN_DELTA, MAX_DELTA)),
}


def _hint(text: str, words: list[str]) -> str:
    close = get_close_matches(text.lower(), words, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def read_setting(name: str, text: str) -> object:
    """The value of one setting. The ValueError is a whole sentence about it."""
    if name not in _READERS:
        hint = _hint(name, list(_READERS)) or f"; the settings are {', '.join(_READERS)}"
        raise ValueError(f"kp.{_shown(name)} is not a setting{hint}")
    try:
        return _READERS[name](text.strip())
    except ValueError as error:
        raise ValueError(f"kp.{name} {error}") from None


def _shown(key: str) -> str:
    """A key as it can be printed, with any invisible or look-alike character spelled out."""
    return ascii(key[:60])[1:-1]


@dataclass(frozen=True)
class Statement:
    """One setting as written, in a `kp:` block or as a `kp.` key of `metadata`."""

    name: str
    key: Node
    value: Node
    in_metadata: bool


def statements_of(front: FrontMatter) -> Iterator[Statement]:
    for block in front.values("kp"):
        for key, value in entries_of(block):
            yield Statement(text_of(key), key, value, in_metadata=False)
    for block in front.values("metadata"):
        for key, value in entries_of(block):
            if text_of(key).startswith(METADATA_PREFIX):
                yield Statement(text_of(key).removeprefix(METADATA_PREFIX), key, value, in_metadata=True)


@dataclass
class Reading:
    values: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def read_settings(front: FrontMatter) -> Reading:
    if front.syntax_problem:
        return Reading(problems=[front.syntax_problem])
    reading = Reading()
    statements = list(statements_of(front))
    seen: set[tuple[str, bool]] = set()
    for statement in statements:
        name = statement.name
        try:
            value = read_setting(name, text_of(statement.value))
            if "\n" in front.written(statement.value).strip():
                raise ValueError(f"kp.{name} runs over several lines; check the line after it")
            if (name, statement.in_metadata) in seen:
                raise ValueError(f"kp.{name} is set twice; keep one")
            seen.add((name, statement.in_metadata))
            if reading.values.setdefault(name, value) != value:
                raise ValueError(f"kp.{name} under metadata contradicts the kp block; keep one")
        except ValueError as error:
            reading.problems.append(front.problem(statement.key, str(error)))
    reading.problems += _block_problems(front)
    reading.problems += _strays(front, statements)
    if statements and front.indirection is not None:
        message = "YAML aliases, merges and tags cannot be used with kp settings; write the values out"
        reading.problems.append(front.problem(front.indirection, message))
    return reading


def _block_problems(front: FrontMatter) -> Iterator[str]:
    seen: set[str] = set()
    for key, value in front.entries:
        name = text_of(key)
        if name in seen and name in ("kp", "metadata", "name", "allowed-tools"):
            yield front.problem(key, f"{name} is given twice; keep one")
        seen.add(name)
        if name == "kp" and not isinstance(value, MappingNode):
            yield front.problem(key, "kp should hold indented lines such as `privacy_level: private`")


_BLOCK_LOOKALIKE = re.compile(r"[\W_]*(?:x[_-])?(?:kp|knowledge[\W_]?pulse)(?:[\W_].*)?", re.DOTALL)
_OUR_WORDS = ["privacy_level", "privacy_unit", "knowledge_capture", "quality_threshold", "reward_eligible"]
# Other tools use these too, so they count only in a file that has kp settings.
_COMMON_WORDS = ["visibility", "epsilon", "delta", "privacy"]
_SWALLOWED = re.compile(rf"(?:^[ \t]*|[^\w\s`'\"(])(kp|{'|'.join(_OUR_WORDS + _COMMON_WORDS[:3])}):", re.M)


def _strays(front: FrontMatter, statements: list[Statement]) -> Iterator[str]:
    """Find settings that a slip of spelling or indentation has put where they would have no effect."""
    words = _OUR_WORDS + _COMMON_WORDS if statements else _OUR_WORDS
    visited = {id(node) for statement in statements for node in (statement.key, statement.value)}
    visited |= {id(key) for key, _ in front.entries if text_of(key) == "kp"}
    pending = [(key, value, True) for key, value in reversed(front.entries)]
    while pending:
        key, value, top_level = pending.pop()
        if id(key) not in visited:
            visited.add(id(key))
            if message := _stray_key(text_of(key), [*words, "domain"] if top_level and statements else words):
                yield front.problem(key, message)
                continue
        # Each node is visited once, however many aliases lead to it.
        if id(value) in visited:
            continue
        visited.add(id(value))
        pending += [(inner, child, False) for inner, child in reversed(entries_of(value))]
        if isinstance(value, SequenceNode):
            pending += [(key, item, False) for item in reversed(value.value)]
        elif text_of(value) and (found := _SWALLOWED.search(front.written(value))):
            place = value.start_mark.index + found.start(1)
            yield front.problem(place, f"{found[1]} is read as part of a text; check quotes and indentation")


def _stray_key(key: str, words: list[str]) -> str | None:
    plain = unicodedata.normalize("NFKC", key).strip().lower()
    if _BLOCK_LOOKALIKE.fullmatch(plain):
        return f"{_shown(key)} is not read here; write `kp:` unindented, or `kp.SETTING` under metadata"
    if close := get_close_matches(plain, words, n=1, cutoff=0.85):
        return f"{_shown(key)} is outside the kp block; indent {close[0]} under `kp:`"
    return None
