"""The records of a JSON or JSON Lines file, each with its line."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from kp_node.intake.conversation import is_message
from kp_node.intake.json_text import JsonSyntaxError, decode
from kp_node.intake.streams import Stream, name_of, opened
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_BLANK_LINES, MAX_DOCUMENT_BYTES, MAX_NESTING, MAX_RECORD_BYTES, MIB

_LOOK_AHEAD_LINES = 64
_TOO_LARGE = f"the record is over {MAX_RECORD_BYTES // MIB} MiB; split it or shorten its tool outputs"
_NOT_UTF8 = "not valid UTF-8; save the file as UTF-8, or unpack it if it is an archive"
_GAP = re.compile(r"[\s,\ufeff]*")
_SCANNER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class JsonRecord:
    value: Any
    file: str
    line: int
    size: int
    nth: int = 1
    """Which of the records that start on its line this is."""


def _which(nth: int) -> str:
    return f" (record {nth} on this line)" if nth > 1 else ""


@dataclass(frozen=True)
class Rejection:
    """Why a record was not taken. `line` is 0 when the whole file is meant, and `field` may be empty."""

    file: str
    line: int
    field: str
    message: str

    @classmethod
    def of(cls, error: ValidationError, file: str, line: int, nth: int = 1) -> Self:
        first, *others = error.issues or [Issue("", str(error))]
        more = f" (and {len(others)} more in this record)" if others else ""
        return cls(file, line, first.path, first.message + more + _which(nth))

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = ": ".join(filter(None, (place, self.field[:200], self.message)))
        # A key or a file name may hold a line break or a terminal's escape code.
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


LineReader = Callable[[Iterator[bytes], str], Iterator[JsonRecord | Rejection]]


def read_records(path: Path) -> Iterator[JsonRecord | Rejection]:
    try:
        with opened(path) as (stream, _):
            yield from records_in(stream, name_of(path))
    except ValidationError as error:
        yield Rejection.of(error, name_of(path), 0)


def records_in(
    stream: Stream, file: str, read_lines: LineReader | None = None
) -> Iterator[JsonRecord | Rejection]:
    """Read JSON Lines, or a document of objects and arrays of them, whatever the file is called."""
    head: list[bytes] = []
    chunks = lines_of(stream)
    if _is_json_lines(chunks, head):
        yield from (read_lines or json_lines)(chain(head, chunks), file)
        return
    document = bytearray()
    for block in chain(head, iter(lambda: stream.read(MIB), b"")):
        document += block
        if len(document) > MAX_DOCUMENT_BYTES:
            yield Rejection(file, 0, "", f"JSON over {MAX_DOCUMENT_BYTES // MIB} MiB; save it as JSON Lines")
            return
    try:
        text = document.decode()
    except UnicodeDecodeError as error:
        yield Rejection(file, 1 + document.count(b"\n", 0, error.start), "", _NOT_UTF8)
        return
    del document, head
    yield from _document(text, file)


def lines_of(stream: Stream) -> Iterator[bytes]:
    """A line comes in several chunks only if it is too long to be a record."""
    return iter(lambda: stream.readline(MAX_RECORD_BYTES + len(b"\r\n")), b"")


def _is_json_lines(chunks: Iterator[bytes], head: list[bytes]) -> bool:
    """Look for a whole value on one line with another straight after it, which no JSON document has.

    The chunks that this takes are added to `head`.
    """
    first = previous = b""
    for chunk in islice(chunks, _LOOK_AHEAD_LINES):
        head.append(chunk)
        line = _trimmed(chunk)
        first = first or line[:1]
        if previous[:1] + previous[-1:] + line[:1] == (b"[][" if first == b"[" else b"{}{"):
            return True
        if sum(map(len, head)) > MAX_RECORD_BYTES:
            return first != b"["
        previous = line or previous
    return False


def _trimmed(line: bytes) -> bytes:
    """Joining files leaves byte-order marks in the middle, and a crash can leave NULs."""
    return line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n\0")


def json_lines(chunks: Iterator[bytes], file: str, first_line: int = 1) -> Iterator[JsonRecord | Rejection]:
    """A bad line costs no other."""
    filled = first_line
    for line, chunk in enumerate(chunks, first_line):
        if len(chunk) > MAX_RECORD_BYTES and not chunk.endswith(b"\n"):
            rest = islice(chunks, MAX_DOCUMENT_BYTES // MAX_RECORD_BYTES)
            if not any(more.endswith(b"\n") for more in rest):
                yield Rejection(file, line, "", f"{_TOO_LARGE}; the rest is not read")
                return
            yield Rejection(file, line, "", _TOO_LARGE)
        elif data := _trimmed(chunk):
            filled = line
            try:
                yield _record(data.removesuffix(b",").decode(), file, line)
            except UnicodeDecodeError:
                yield Rejection(file, line, "", _NOT_UTF8)
        elif line - filled > MAX_BLANK_LINES:
            yield Rejection(file, line, "", f"{MAX_BLANK_LINES:,} blank lines in a row; the rest is not read")
            return


def _document(text: str, file: str) -> Iterator[JsonRecord | Rejection]:
    """The values of a document, or the elements of those that are arrays, up to the first broken one."""
    line, counted, nth = 1, 0, 0
    try:
        for start, end in _extents(text):
            breaks = text.count("\n", counted, start)
            line, counted, nth = line + breaks, start, 1 if breaks else nth + 1
            yield _record(text[start:end], file, line, nth)
    except json.JSONDecodeError as error:
        rest = "the rest is not read" if text[error.pos :].strip() else "is the file cut short?"
        yield Rejection(file, error.lineno, "", f"{JsonSyntaxError(error)}; {rest}")
    except (RecursionError, ValueError):
        cause = f"nested more than {MAX_NESTING} levels deep, or holds a number with too many digits"
        yield Rejection(file, line, "", f"{cause}; the rest is not read")


def _extents(text: str) -> Iterator[tuple[int, int]]:
    """Where each record starts and ends. An array of messages is one record."""
    start, in_array = _skip(text, 0), False
    while start < len(text) or in_array:
        if text.startswith("]", start) if in_array else _opens_records(text, start):
            in_array, start = not in_array, _skip(text, start + 1)
            continue
        end = _SCANNER.raw_decode(text, start)[1]
        following = _skip(text, end)
        # After a stray closing brace comes the rest of the record, which may hold its privacy level.
        if text[start] == "{" and text.startswith(('"', "}"), following):
            raise json.JSONDecodeError("Expecting the next record", text, following)
        yield start, end
        start = following


def _opens_records(text: str, start: int) -> bool:
    if text[start] != "[":
        return False
    first = _skip(text, start + 1)
    return not (text.startswith("{", first) and is_message(_SCANNER.raw_decode(text, first)[0]))


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _record(text: str, file: str, line: int, nth: int = 1) -> JsonRecord | Rejection:
    if len(text) > MAX_RECORD_BYTES:
        return Rejection(file, line, "", _TOO_LARGE + _which(nth))
    try:
        return JsonRecord(decode(text), file, line, len(text), nth)
    except ValidationError as error:
        return Rejection.of(error, file, line, nth)
