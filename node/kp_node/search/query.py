"""What a search asks for, and what it gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from kp_node.store.units import Entry
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_PAGE_UNITS, MAX_QUERY_LENGTH

Mode = Literal["both", "words", "meaning"]
_TYPES = ("ReasoningTrace", "ToolCallPattern", "ExpertSOP")


@dataclass(frozen=True)
class Query:
    """With no text, every unit that passes the filters matches, newest first."""

    text: str = ""
    mode: Mode = "both"
    domain: str | None = None
    types: Sequence[str] = ()
    skill: str | None = None
    min_quality: float | None = None
    limit: int = 20
    offset: int = 0
    size: int | None = None
    """The page ends with the unit that brings it to this many bytes."""

    def __post_init__(self) -> None:
        rules = (
            ("text", len(self.text) <= MAX_QUERY_LENGTH, f"at most {MAX_QUERY_LENGTH} characters"),
            ("mode", self.mode in get_args(Mode), f"one of {', '.join(get_args(Mode))}"),
            ("types", set(self.types) <= set(_TYPES), f"among {', '.join(_TYPES)}"),
            ("min_quality", 0 <= (self.min_quality or 0) <= 1, "from 0 to 1"),
            ("limit", 0 <= self.limit <= MAX_PAGE_UNITS, f"from 0 to {MAX_PAGE_UNITS}"),
            ("offset", self.offset >= 0, "0 or more"),
        )
        if issues := [Issue(name, f"Should be {rule}") for name, holds, rule in rules if not holds]:
            raise ValidationError.of(*issues)


@dataclass(frozen=True)
class Results:
    entries: list[Entry]
    total: int
    """How many units match and may be read, on every page together."""
