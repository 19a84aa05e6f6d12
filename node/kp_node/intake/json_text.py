"""One JSON value from untrusted text, fit to be stored and written out again."""

import json
import math
import re
from typing import Any

from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_NESTING, MAX_REQUEST_VALUES

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_UNSTORABLE_ESCAPE = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")
_TOO_DEEP = Issue("", f"nested more than {MAX_NESTING} levels deep")


class JsonSyntaxError(ValidationError):
    """The text is not JSON. `line` counts from 1 within it."""

    def __init__(self, error: json.JSONDecodeError) -> None:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        issue = Issue("", f"not valid JSON: {cause} at column {error.colno}")
        super().__init__(str(issue), [issue])
        self.line = error.lineno


class _Flaw(str):
    """Stands where a value is unacceptable, so that the walk can name its path."""


class _FlawFoundError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise _FlawFoundError
    return found


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise _FlawFoundError
    return number


def _marked_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        # Either choice could be the looser one: of two privacy levels, two `metadata` objects or two ids.
        repeated = key in found and found[key] != value
        found[key] = _Flaw("given twice, with different values") if repeated else value
    return found


# The first decoder gives up at a flaw, and the second finds out where it is.
_QUICK = json.JSONDecoder(
    strict=False, object_pairs_hook=_object, parse_float=_number, parse_constant=_number
)
_MARKING = json.JSONDecoder(strict=False, object_pairs_hook=_marked_object)


def decode(text: str, max_depth: int = MAX_NESTING) -> Any:
    """Parse JSON, refusing NaN, deep nesting and contradictory keys. NUL and surrogates become U+FFFD."""
    try:
        try:
            value = _QUICK.decode(text)
        except _FlawFoundError:
            return _checked(_MARKING.decode(text), (), max_depth)
    except json.JSONDecodeError as error:
        raise JsonSyntaxError(error) from None
    except RecursionError:
        raise ValidationError.of(_TOO_DEEP) from None
    except ValueError:
        raise ValidationError.of(Issue("", "holds a number with too many digits")) from None
    if "\0" in text or _UNSTORABLE_ESCAPE.search(text):
        return _checked(value, (), max_depth)
    if text.count("{") + text.count("[") > max_depth:
        _verify_depth(value, max_depth)
    return value


def has_too_many_values(text: str) -> bool:
    """Judged before parsing, which takes twenty times the size of a text such as `[[],[],[]]`."""
    return len(text) > MAX_REQUEST_VALUES and sum(map(text.count, "{[,")) > MAX_REQUEST_VALUES


def _verify_depth(value: Any, max_depth: int) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise ValidationError.of(_TOO_DEEP)


def _checked(value: Any, path: tuple[str | int, ...], max_depth: int) -> Any:
    if isinstance(value, _Flaw):
        raise ValidationError.of(Issue(".".join(map(str, path)), str(value)))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValidationError.of(Issue(".".join(map(str, path)), "NaN and Infinity are not JSON; write null"))
    if isinstance(value, str):
        return _storable(value)
    if not isinstance(value, dict | list):
        return value
    if len(path) >= max_depth:
        raise ValidationError.of(_TOO_DEEP)
    if isinstance(value, list):
        return [_checked(child, (*path, index), max_depth) for index, child in enumerate(value)]
    return {
        (name := _storable(key)): _checked(child, (*path, name), max_depth) for key, child in value.items()
    }


def _storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)
