"""The files that a list of files and folders stands for."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kp_node.intake.streams import STANDARD_INPUT
from kp_runtime.inputs import FileId, file_id, protected_files


class Source(NamedTuple):
    path: Path
    named: bool
    """The operator named it, so it is never passed over."""
    folder: Path | None = None
    """The named folder that it was found in."""


class PassedOver(NamedTuple):
    path: Path
    folder: Path


def sources_of(paths: Iterable[Path]) -> Iterator[Source | PassedOver]:
    for path in paths:
        if path != STANDARD_INPUT and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
            yield PassedOver(path, path)  # so that an empty folder is known too
            yield from _walk(path, path, protected_files())
        else:
            yield Source(path, named=True)


def size_of(sources: Iterable[Source | PassedOver]) -> int | None:
    """The bytes to read, if they are known."""
    paths = [source.path for source in sources if isinstance(source, Source)]
    try:
        if STANDARD_INPUT not in paths and all(path.is_file() for path in paths):
            return sum(path.stat().st_size for path in paths)
    except OSError:
        pass
    return None


def _walk(folder: Path, top: Path, protected: set[FileId]) -> Iterator[Source | PassedOver]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield Source(folder, named=True, folder=top)  # reading it reports the cause
        return
    for entry in entries:
        path = Path(entry.path).absolute() if entry.name == "-" else Path(entry.path)
        if entry.name.startswith(".") or entry.name == "__MACOSX" or file_id(path) in protected:
            yield PassedOver(path, top)
        elif entry.is_dir(follow_symlinks=False):
            yield from _walk(path, top, protected)
        elif os.path.isfile(path):  # noqa: PTH113
            yield Source(path, named=False, folder=top)
        else:  # a pipe would block, and a linked folder may loop
            yield PassedOver(path, top)
