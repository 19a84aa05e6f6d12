"""The records of a JSON or JSON Lines file, each with its line. A bad record costs no other."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from kp_node.intake.json_document import split_document
from kp_node.intake.json_text import JsonSyntaxError, decode
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_DOCUMENT_BYTES, MAX_RECORD_BYTES, MIB

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WIDE_START = re.compile(rb"[{\[]\0.\0|\0[{\[]\0.", re.DOTALL)
_GZIP_MARK = b"\x1f\x8b"
_LOOK_AHEAD_LINES = 64
_TOO_LARGE = f"the record is over {MAX_RECORD_BYTES // MIB} MiB; split it or shorten its tool outputs"


@dataclass(frozen=True)
class Record:
    value: Any
    file: str
    line: int


@dataclass(frozen=True)
class Rejection:
    """Why a record was not taken. `line` is 0 when the whole file is meant, and `field` may be empty."""

    file: str
    line: int
    field: str
    message: str

    @classmethod
    def of(cls, error: ValidationError, file: str, line: int) -> Self:
        first, *others = error.issues
        more = f" (and {len(others)} more in this record)" if others else ""
        return cls(file, line, first.path, first.message + more)

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = ": ".join(filter(None, (place, self.field[:200], self.message)))
        # A key or a file name may hold a line break or a terminal's escape code.
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def read_records(path: Path) -> Iterator[Record | Rejection]:
    """Read one object, an array of records or JSON Lines, whatever the file is called."""
    try:
        with path.open("rb") as stream:
            yield from _records(stream, str(path))
    except OSError as error:
        yield Rejection(str(path), 0, "", f"cannot be read: {error.strerror}")


def _records(stream: io.BufferedReader, file: str) -> Iterator[Record | Rejection]:
    start = stream.peek(4)
    if start.startswith(_WIDE_MARKS) or _WIDE_START.match(start):
        yield Rejection(file, 0, "", "the file is UTF-16; save it as UTF-8")
        return
    if start.startswith(_GZIP_MARK):
        yield Rejection(file, 0, "", "the file is compressed; unpack it with gunzip")
        return
    # A line comes in several chunks only if it is too long to be a record.
    chunks = iter(lambda: stream.readline(MAX_RECORD_BYTES + len(b"\r\n")), b"")
    head: list[bytes] = []
    if _is_json_lines(chunks, head):
        yield from _json_lines(chain(head, chunks), file)
        return
    document = io.BytesIO()
    for block in chain(head, iter(lambda: stream.read(MIB), b"")):
        document.write(block)
        if document.tell() > MAX_DOCUMENT_BYTES:
            yield Rejection(file, 0, "", f"JSON over {MAX_DOCUMENT_BYTES // MIB} MiB; save it as JSON Lines")
            return
    yield from _document(document.getvalue().removeprefix(codecs.BOM_UTF8), file, 1)


def _is_json_lines(chunks: Iterator[bytes], head: list[bytes]) -> bool:
    """Look for a whole object on one line with another straight after it, which no JSON document has.

    The chunks that this takes are added to `head`.
    """
    first = previous = b""
    for chunk in islice(chunks, _LOOK_AHEAD_LINES):
        head.append(chunk)
        if not (line := _trimmed(chunk)):
            continue
        first = first or line[:1]
        if previous.endswith(b"}") and line.startswith(b"{") and first != b"[":
            return True
        if sum(map(len, head)) > MAX_RECORD_BYTES:
            return first != b"["
        previous = line if line.startswith(b"{") else b""
    return False


def _trimmed(line: bytes) -> bytes:
    """Joining files leaves byte-order marks in the middle, and a crash can leave NULs."""
    return line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n\0")


def _json_lines(chunks: Iterator[bytes], file: str) -> Iterator[Record | Rejection]:
    for line, chunk in enumerate(chunks, 1):
        if len(chunk) > MAX_RECORD_BYTES and not chunk.endswith(b"\n"):
            while chunk and not chunk.endswith(b"\n"):
                chunk = next(chunks, b"")
            yield Rejection(file, line, "", _TOO_LARGE)
        elif (data := _trimmed(chunk)).startswith(b"[{"):
            yield from _document(data, file, line)
        elif data:
            yield _record(data.removesuffix(b","), file, line)


def _document(data: bytes, file: str, first_line: int) -> Iterator[Record | Rejection]:
    for line, piece in split_document(data):
        if piece is None:
            yield Rejection(file, first_line + line, "", "the array has no closing ]; is the file cut short?")
        elif piece := _trimmed(piece):
            yield _record(piece, file, first_line + line)


def _record(data: bytes, file: str, line: int) -> Record | Rejection:
    if len(data) > MAX_RECORD_BYTES:
        return Rejection(file, line, "", _TOO_LARGE)
    try:
        return Record(decode(data.decode()), file, line)
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        return Rejection(file, line, "", "not valid UTF-8; save the file as UTF-8")
    except JsonSyntaxError as error:
        return Rejection.of(error, file, line + error.line - 1)
    except ValidationError as error:
        return Rejection.of(error, file, line)
