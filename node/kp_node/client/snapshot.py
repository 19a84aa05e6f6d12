"""A bounded, JSON-safe copy of any value, taken before the agent can change it.

An unknown object is noted by its type alone: its `repr` could be slow, or show a password.
"""

import dataclasses
import math
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from kp_proto.limits import MAX_VALUE_DEPTH, MAX_VALUE_LENGTH

CUT = "…"

_ITEM_LENGTH = 32  # what any item counts for, which bounds the time spent on many small ones
_WRITTEN_AS_TEXT = (date, time, timedelta, Decimal, PurePath, UUID, BaseException)


def snapshot(value: object, room: int = MAX_VALUE_LENGTH) -> tuple[Any, int]:
    """The copy, and roughly its length. It never raises."""
    copier = _Copier(room)
    return copier.copy(value), room - copier.room


class _Copier:
    def __init__(self, room: int) -> None:
        self.room = room
        self._parents: list[int] = []

    def copy(self, value: object) -> Any:
        self.room -= _ITEM_LENGTH
        if type(value) is str:
            return self._text(value)
        if value is None or type(value) is bool:
            return value
        if id(value) in self._parents or len(self._parents) >= MAX_VALUE_DEPTH:
            return CUT
        self._parents.append(id(value))
        try:
            return self._convert(value)
        except Exception:  # a broken object, or one that another thread is changing
            return _name_of(value)
        finally:
            self._parents.pop()

    def _convert(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return self.copy(value.value)
        if isinstance(value, int):
            return int(value) if value.bit_length() <= 128 else _name_of(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else str(float(value))
        if isinstance(value, list | tuple | set | frozenset | deque):
            return self._list(value)
        if isinstance(value, Mapping):
            return self._object(value.items())
        if isinstance(value, (str, *_WRITTEN_AS_TEXT)):
            return self._text(str(value))
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value) if field.repr]
        elif fields := getattr(type(value), "__pydantic_fields__", None):
            names = [name for name, field in fields.items() if field.repr and not field.exclude]
        else:
            return _name_of(value)
        return self._object((name, getattr(value, name)) for name in names)

    def _text(self, text: str) -> str:
        kept = text[: max(self.room, 0)]
        self.room -= len(kept)
        return text if len(kept) == len(text) else kept + CUT

    def _list(self, items: Iterable[object]) -> list[Any]:
        copied: list[Any] = []
        for item in items:
            if self.room <= 0:
                return [*copied, CUT]
            copied.append(self.copy(item))
        return copied

    def _object(self, items: Iterable[tuple[object, object]]) -> dict[str, Any]:
        copied: dict[str, Any] = {}
        for key, item in items:
            if self.room <= 0:
                return copied | {CUT: CUT}
            name = str(self.copy(key))
            copied[name] = self.copy(item)
        return copied


def _name_of(value: object) -> str:
    return f"<{type(value).__name__}>"
