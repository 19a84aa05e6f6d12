"""The records of a JSON or JSON Lines file, each with its line. A bad record costs no other."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, Self

from kp_node.intake.json_document import split_document
from kp_node.intake.json_text import JsonSyntaxError, decode
from kp_node.intake.streams import Unpacked, name_of, opened
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import (
    MAX_BLANK_LINES,
    MAX_DOCUMENT_BYTES,
    MAX_GZIP_DOCUMENT_BYTES,
    MAX_RECORD_BYTES,
    MIB,
)

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WIDE_START = re.compile(rb"[{\[]\0.\0|\0[{\[]\0.", re.DOTALL)
_ARCHIVE_MARKS = (b"\x1f\x8b", b"PK\3\4", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_LOOK_AHEAD_LINES = 64
_TOO_LARGE = f"the record is over {MAX_RECORD_BYTES // MIB} MiB; split it or shorten its tool outputs"


@dataclass(frozen=True)
class Record:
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


def read_records(path: Path) -> Iterator[Record | Rejection]:
    try:
        with opened(path) as stream:
            yield from records_in(stream, name_of(path))
    except ValidationError as error:
        yield Rejection.of(error, name_of(path), 0)


def records_in(stream: io.BufferedReader, file: str) -> Iterator[Record | Rejection]:
    """Read one object, an array of records or JSON Lines, whatever the file is called."""
    start = stream.peek(4)
    if start.startswith(_WIDE_MARKS) or _WIDE_START.match(start):
        yield Rejection(file, 0, "", "the file is UTF-16; save it as UTF-8")
        return
    if start.startswith(_ARCHIVE_MARKS) or start[257:262] == b"ustar":
        yield Rejection(
            file, 0, "", "the file is an archive, or is compressed other than by one gzip; unpack it"
        )
        return
    # A line comes in several chunks only if it is too long to be a record.
    chunks = iter(lambda: stream.readline(MAX_RECORD_BYTES + len(b"\r\n")), b"")
    head: list[bytes] = []
    if _is_json_lines(chunks, head):
        yield from _json_lines(chain(head, chunks), file)
        return
    limit = MAX_GZIP_DOCUMENT_BYTES if isinstance(stream, Unpacked) else MAX_DOCUMENT_BYTES
    document = io.BytesIO()
    for block in chain(head, iter(lambda: stream.read(MIB), b"")):
        document.write(block)
        if document.tell() > limit:
            yield Rejection(file, 0, "", f"JSON over {limit // MIB} MiB; save it as JSON Lines")
            return
    yield from _document(document.getvalue().removeprefix(codecs.BOM_UTF8), file, 1)


def _is_json_lines(chunks: Iterator[bytes], head: list[bytes]) -> bool:
    """Look for a whole object on one line with another straight after it, which no JSON document has.

    The chunks that this takes are added to `head`.
    """
    first = previous = b""
    for chunk in islice(chunks, _LOOK_AHEAD_LINES):
        head.append(chunk)
        line = _trimmed(chunk)
        first = first or line[:1]
        if previous.endswith(b"}") and line.startswith(b"{") and first != b"[":
            return True
        if sum(map(len, head)) > MAX_RECORD_BYTES:
            return first != b"["
        if line:
            previous = line if line.startswith(b"{") else b""
    return False


def _trimmed(line: bytes) -> bytes:
    """Joining files leaves byte-order marks in the middle, and a crash can leave NULs."""
    return line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n\0")


def _json_lines(chunks: Iterator[bytes], file: str) -> Iterator[Record | Rejection]:
    filled = 0
    for line, chunk in enumerate(chunks, 1):
        if len(chunk) > MAX_RECORD_BYTES and not chunk.endswith(b"\n"):
            size = len(chunk)
            while chunk and not chunk.endswith(b"\n"):
                size += len(chunk := next(chunks, b""))
                if size > MAX_DOCUMENT_BYTES:
                    yield Rejection(file, line, "", "the line has no end in sight; the rest is not read")
                    return
            yield Rejection(file, line, "", _TOO_LARGE)
        elif data := _trimmed(chunk):
            filled = line
            yield from _line(data, file, line)
        elif line - filled > MAX_BLANK_LINES:
            yield Rejection(file, line, "", f"{MAX_BLANK_LINES:,} blank lines in a row; the rest is not read")
            return


def _line(data: bytes, file: str, line: int) -> Iterable[Record | Rejection]:
    if data.startswith(b"[{"):
        return _document(data, file, line)
    record = _record(data.removesuffix(b","), file, line)
    joined = isinstance(record, Rejection) and b"}{" in data  # files with no line break between them
    if joined and all(isinstance(part, Record) for part in _document(data, file, line)):
        return _document(data, file, line)
    return [record]


def _document(data: bytes, file: str, first_line: int) -> Iterator[Record | Rejection]:
    for offset, pieces in groupby(split_document(data), key=lambda piece: piece.line):
        line = first_line + offset
        for nth, (_, piece) in enumerate(pieces, 1):
            if piece is None:
                yield Rejection(file, line, "", "the array has no closing ]; is the file cut short?")
            elif piece := _trimmed(piece):
                yield _record(piece, file, line, nth)


def _record(data: bytes, file: str, line: int, nth: int = 1) -> Record | Rejection:
    if len(data) > MAX_RECORD_BYTES:
        return Rejection(file, line, "", _TOO_LARGE + _which(nth))
    try:
        return Record(decode(data.decode()), file, line, len(data), nth)
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        return Rejection(file, line, "", "not valid UTF-8; save the file as UTF-8" + _which(nth))
    except ValidationError as error:
        line += error.line - 1 if isinstance(error, JsonSyntaxError) else 0
        return Rejection.of(error, file, line, nth)
