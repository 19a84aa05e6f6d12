"""The bytes of a file or of standard input, unpacked as they are read if they are gzip."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kp_proto.errors import ValidationError
from kp_runtime.inputs import open_input

STANDARD_INPUT = Path("-")

GZIP_MARK = b"\x1f\x8b"

Stream = io.BufferedReader | gzip.GzipFile


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


@contextmanager
def opened(path: Path) -> Iterator[tuple[Stream, io.BufferedReader]]:
    """The content, and the file under it. A fault in reading either is raised as a ValidationError."""
    try:
        with open(0, "rb", closefd=False) if path == STANDARD_INPUT else open_input(path) as file:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(GZIP_MARK) else file, file
    except EOFError:
        raise ValidationError("the gzip data ends early; is the file cut short?") from None
    except (gzip.BadGzipFile, zlib.error):
        raise ValidationError("the gzip data is damaged, and the rest is not read") from None
    except OSError as error:
        raise ValidationError(f"cannot be read: {error.strerror}") from None
