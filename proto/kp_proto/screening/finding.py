"""What a check found, and where."""

from typing import NamedTuple, Self


class Finding(NamedTuple):
    cause: str
    line: int

    @classmethod
    def at(cls, text: str, offset: int, cause: str) -> Self:
        return cls(cause, text.count("\n", 0, offset) + 1)
