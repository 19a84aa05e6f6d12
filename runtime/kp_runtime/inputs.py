"""Opening the files that a user gives as input, which are never the home's own.

When a process closes any descriptor of a file, it loses all its locks on that file. Merely reading the
database would therefore drop SQLite's locks, and the next writer would corrupt it. Keys are no input either.
As locks belong to the whole process, so does the choice of home here.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from io import BufferedReader
from pathlib import Path

# What the programs make in a home. Logs or skills that an operator keeps beside these may be read.
_OWN = ("node.*", "*.db", "*.db-*", "*.lock", "ledger.anchor", "keys", "encoder", ".draft-*", "replaced-*")

FileId = tuple[int, int]

_home: Path | None = None


def protect(home: Path) -> None:
    global _home
    _home = home.resolve()


def open_input(path: Path) -> BufferedReader:
    if file_id(path) in protected_files():
        raise PermissionError(errno.EACCES, "it is one of the node's own files", str(path))
    return path.open("rb")


def protected_files() -> set[FileId]:
    return {(status.st_dev, status.st_ino) for status in _own_files(_home, _OWN)} if _home else set()


def file_id(path: Path) -> FileId | None:
    """Files are compared by identity, so that no link, mount or spelling of a path hides one."""
    try:
        status = path.stat()
    except OSError:
        return None  # opening it reports the cause
    return status.st_dev, status.st_ino


def _own_files(folder: Path, patterns: tuple[str, ...]) -> Iterator[os.stat_result]:
    """Listed afresh each time, since SQLite's journals come and go."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if any(fnmatchcase(entry.name, pattern) for pattern in patterns):
                with suppress(OSError):
                    yield entry.stat()
                    if entry.is_dir():
                        yield from _own_files(Path(entry.path), ("*",))
