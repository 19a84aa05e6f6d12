"""Where the records of a JSON document start and end, found without parsing them.

A parser gives up at the first fault. This follows brackets instead, and where those are damaged it goes on
from the next place that looks like the start of a record, so that the fault costs one record.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kp_proto.limits import MAX_NESTING, MAX_RECORD_BYTES

_STRING = rb'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_GAP = re.compile(rb"[\s,]*")
_TO_BRACKET = re.compile(rb'[^"\[\]{}]*+(?:%s[^"\[\]{}]*+)*+[\[\]{}]' % _STRING)
_SCALAR = re.compile(rb"%s|.[^\n,\]]*" % _STRING)
_LINE = re.compile(rb"[^\n]+")
_FIRST_KEY = re.compile(rb"\{\s*(%s)" % _STRING)
# After a stray closing brace comes the rest of the record, which may hold its privacy level.
_MORE_OF_RECORD = re.compile(rb"[\s,]*+(?:%s\s*:|\}|\][\s,]*+[\"}\]])" % _STRING)
_SEPARATORS = b", \t\r\n"
_CLOSERS = {ord("["): ord("]"), ord("{"): ord("}")}
_MAX_MARGIN = 64
# A record that is merely too deep still has its true end found.
_MAX_DEPTH = 100 * MAX_NESTING


class Piece(NamedTuple):
    line: int
    """Counted from 0."""
    data: bytes | None
    """None stands for the missing end of an array."""


def split_document(data: bytes) -> Iterator[Piece]:
    """Each value of the document, or each element of those that are arrays."""
    splitter = _Splitter(data)
    position = counted = line = 0
    in_array = damaged = False
    while (position := _end(_GAP, data, position)) < len(data):
        if data[position] == ord("]" if in_array else "["):
            in_array = not in_array
            position += 1
            continue
        line += data.count(b"\n", counted, position)
        counted = position
        if data[position] in _CLOSERS:
            end, damaged = splitter.end_of_record(position)
        else:
            end, damaged = _end(_SCALAR if in_array else _LINE, data, position), False
        piece = data[position:end].rstrip(_SEPARATORS)
        if in_array and damaged and end == len(data):
            piece = piece.removesuffix(b"]").rstrip(_SEPARATORS)
        yield Piece(line, piece)
        position = end
    if in_array and not damaged:
        yield Piece(line, None)


def _end(pattern: re.Pattern[bytes], data: bytes, position: int) -> int:
    found = pattern.match(data, position)
    return found.end() if found else position


class _Splitter:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._laid_out = True
        # An unclosed record is followed far past its end. Many of them must not take quadratic time.
        self._patience = 2 * len(data)

    def end_of_record(self, start: int) -> tuple[int, bool]:
        """Where the record ends, and whether it is damaged."""
        limit = start + MAX_RECORD_BYTES if self._patience > 0 else self._next_record(start)
        end, closed = self._follow_brackets(start, limit)
        if closed and not _MORE_OF_RECORD.match(self._data, end):
            return end, False
        self._patience -= end - start
        return self._next_record(start), True

    def _follow_brackets(self, position: int, limit: int) -> tuple[int, bool]:
        expected: list[int] = []
        while len(expected) <= _MAX_DEPTH and (found := _TO_BRACKET.match(self._data, position, limit)):
            position = found.end()
            bracket = self._data[position - 1]
            if bracket in _CLOSERS:
                expected.append(_CLOSERS[bracket])
            elif expected.pop() != bracket:
                break
            elif not expected:
                return position, True
        return position, False

    def _next_record(self, start: int) -> int:
        """The next object with this one's indentation or, in a file with no layout, a record's first key."""
        data = self._data
        _, newline, margin = (b"\n" + data[max(0, start - _MAX_MARGIN) : start]).rpartition(b"\n")
        if self._laid_out and not margin.strip():
            if (found := data.find(newline + margin + b"{", start)) >= 0:
                return found
            self._laid_out = False
        own_key = [re.escape(key[1])] if (key := _FIRST_KEY.match(data, start)) else []
        keys = b"|".join([*own_key, b'"messages"', b'"@context"', b'"id"'])
        opening = re.compile(rb"(?:, ?|\n)(?=\{\s*(?:%s)\s*:)" % keys).search(data, start + 1)
        return opening.start() if opening else len(data)
