"""Unfinished work in a home. A draft is locked while it is in use, so one that a kill left can be deleted."""

import fcntl
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = ".draft-"


@contextmanager
def draft_folder(home: Path) -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory(dir=home, prefix=PREFIX) as folder,
        locked(Path(folder), fcntl.LOCK_SH),
    ):
        yield Path(folder)


def clean_up_on_sigterm() -> None:
    """End as Ctrl-C does, so that a draft outside the home, which nothing sweeps, is deleted too."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def delete_abandoned(home: Path) -> None:
    """An empty draft is left alone: it holds nothing, and its maker may be about to lock it."""
    for path in home.glob(f"{PREFIX}*"):
        with suppress(BlockingIOError, FileNotFoundError):
            if any(path.iterdir()) if path.is_dir() else path.stat().st_size:
                with locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def locked(path: Path, operation: int) -> Iterator[int]:
    """Hold a `flock` on a file or folder that exists."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield descriptor
    finally:
        os.close(descriptor)
