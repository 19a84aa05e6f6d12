"""The bytes of a file or of standard input, unpacked as they are read if they are gzip."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kp_proto.errors import ValidationError
from kp_proto.limits import KIB, MAX_UNPACKED_BYTES
from kp_runtime.inputs import open_input

STANDARD_INPUT = Path("-")

_GZIP_MARK = b"\x1f\x8b"
_BLOCK = 64 * KIB
_STRETCH = 3 * _BLOCK

Meter = Callable[[int], object]


class Unpacked(io.BufferedReader):
    """A stream that may be far larger than its file."""


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


@contextmanager
def opened(path: Path, meter: Meter = int) -> Iterator[io.BufferedReader]:
    """A stream whose first `peek` is a full block. `meter` is told of every byte read from the source.

    A fault ends the stream, and is raised as a ValidationError on leaving, so earlier records count.
    """
    try:
        with open(0, "rb", closefd=False) if path == STANDARD_INPUT else open_input(path) as file:
            source = _Blocks(_read(file, meter))
            stream: io.BufferedReader = io.BufferedReader(source, _BLOCK)
            if stream.peek().startswith(_GZIP_MARK):
                unpacked = _Blocks(_unpack(stream, source))
                yield Unpacked(unpacked, _BLOCK)
                source.fault = source.fault or unpacked.fault
            else:
                yield stream
        if source.fault:
            raise source.fault
    except EOFError:
        raise ValidationError("the gzip data ends early; is the file cut short?") from None
    except (gzip.BadGzipFile, zlib.error):
        raise ValidationError("the gzip data is damaged, and the rest is not read") from None
    except OSError as error:
        raise ValidationError(f"cannot be read: {error.strerror}") from None


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.count = 0
        self.fault: Exception | None = None
        self._blocks = blocks
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._block.readinto(buffer)):
            try:
                self._block = io.BytesIO(next(self._blocks, b""))
            except (OSError, EOFError, zlib.error, ValidationError) as error:
                self.fault = error
            size = self._block.readinto(buffer)
        self.count += size
        return size


def _read(file: io.BufferedReader, meter: Meter) -> Iterator[bytes]:
    while block := file.read(_BLOCK):
        meter(len(block))
        yield block


def _unpack(stream: io.BufferedReader, source: _Blocks) -> Iterator[bytes]:
    """Each stretch is unpacked whole before any of it is parsed, so a bomb is known at once."""
    with gzip.GzipFile(fileobj=stream) as packed:
        block = b"more"
        while block:
            stretch, end = io.BytesIO(), source.count + _STRETCH
            try:
                while source.count < end and (block := packed.read1(_BLOCK)):
                    stretch.write(block)
                    if stretch.tell() > MAX_UNPACKED_BYTES:
                        raise ValidationError(
                            "it unpacks to hundreds of times its size, as a gzip bomb does; "
                            "if you trust it, unpack it with gunzip"
                        )
            except EOFError:
                yield from filter(None, [stretch.getvalue()])
                raise
            yield from filter(None, [stretch.getvalue()])
