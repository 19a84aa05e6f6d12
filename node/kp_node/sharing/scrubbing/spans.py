"""Where a text holds something that must not leave."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int
    kind: str


class Rule:
    """A shape, and a check of what it matched. With a group named `it`, the rest of the shape is context."""

    def __init__(self, kind: str, shape: str, check: Callable[[str], object] = bool) -> None:
        # ASCII word boundaries, since Korean and Japanese attach particles straight to a number.
        self._shape = re.compile(shape, re.ASCII)
        self._group = self._shape.groupindex.get("it", 0)
        self._kind = kind
        self._check = check

    def spans(self, text: str) -> Iterator[Span]:
        for found in self._shape.finditer(text):
            if self._check(found[self._group]):
                yield Span(*found.span(self._group), self._kind)


def merged(spans: Iterable[Span]) -> list[Span]:
    """Overlapping spans become one, so that no part of either is left. The first and longest names it."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if result and span.start < result[-1].end:
            result[-1] = result[-1]._replace(end=max(span.end, result[-1].end))
        else:
            result.append(span)
    return result
