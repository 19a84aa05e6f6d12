"""Refuse text that hides something from its reader or tries to take over the agent that reads it.

The coordinator and every receiving node run this on pool text. Errors name the kind and the place,
and never quote the text. Time is linear in its length.
"""

import re
from typing import Any

from kp_proto.errors import SanitizationError
from kp_proto.screening.characters import hidden_character
from kp_proto.screening.injection import injection
from kp_proto.screening.markup import hidden_markup

__all__ = ["screen_text", "screen_value"]

_PLAIN_KEY = re.compile(r"[\w@ -]{1,32}")
# A place is its parent's place and a last part, so that only a refusal pays for spelling out a path.
_Place = tuple[Any, str] | None


def screen_text(text: str, field: str | None = None) -> None:
    """Raise SanitizationError for hidden Unicode, hidden HTML or prompt injection."""
    if problem := _problem(text):
        raise _refusal(problem, field)


def screen_value(value: object) -> None:
    """Screen every string and every key of parsed JSON. The error's `field` is a dotted path."""
    passed: set[str] = set()
    pending: list[tuple[object, _Place]] = [(value, None)]
    while pending:
        item, place = pending.pop()
        if isinstance(item, str) and item not in passed:
            if problem := _problem(item):
                raise _refusal(problem, _dotted(place))
            passed.add(item)
        elif isinstance(item, dict):
            for number, (key, child) in reversed(list(enumerate(item.items(), 1))):
                unnamed = f"(key {number})"
                name = key if _PLAIN_KEY.fullmatch(key) else unnamed
                pending += [(child, (place, name)), (key, (place, unnamed))]
        elif isinstance(item, list | tuple):
            pending += reversed([(child, (place, str(index))) for index, child in enumerate(item)])


def _problem(text: str) -> str | None:
    checks = (
        ("hidden Unicode", hidden_character),
        ("prompt injection", injection),
        ("hidden HTML", hidden_markup),
    )
    for kind, check in checks:
        if found := check(text):
            return f"{kind} on line {found.line}: {found.cause}"
    return None


def _dotted(place: _Place) -> str | None:
    parts = []
    while place:
        place, part = place
        parts.append(part)
    return ".".join(reversed(parts)) or None


def _refusal(problem: str, field: str | None) -> SanitizationError:
    return SanitizationError(f"{field or 'The text'} holds {problem}; remove or reword it", field)
