"""Putting a folder's files in place of a home's, so that a kill at any point can be undone.

The old files are set aside in a folder whose name says how far the work has come. The database leaves first
and arrives last, so a half-made home is never taken for a whole one.
"""

import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from kp_proto.clock import timestamp
from kp_runtime import drafts

_PREFIX = "replaced-"
_MOVING_OUT, _MOVING_IN = f"{_PREFIX}moving-out", f"{_PREFIX}moving-in"
_STAYING = (drafts.PREFIX, _PREFIX, "daemon.lock")


def replace_home(home: Path, new: Path, database: str) -> None:
    """Nothing is deleted: what was in the home ends in a `replaced-…` folder inside it."""
    if old := _contents(home):
        (home / _MOVING_OUT).mkdir(mode=0o700)
        _move(sorted(old, key=lambda path: path.name != database), home / _MOVING_OUT)
        (home / _MOVING_OUT).rename(home / _MOVING_IN)
    _move(sorted(new.iterdir(), key=lambda path: path.name == database), home)
    _settle(home / _MOVING_IN)


def undo_interrupted(home: Path, database: str) -> None:
    """Put back the files that an unfinished replacement set aside, since they are newer than any backup."""
    moving_out, moving_in = home / _MOVING_OUT, home / _MOVING_IN
    if not (home / database).exists():
        if moving_in.is_dir():
            for path in _contents(home):  # these came from the backup
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            moving_in.rename(moving_out)
        if moving_out.is_dir():
            _move(sorted(moving_out.iterdir(), key=lambda path: path.name == database), home)
    _settle(moving_out)
    _settle(moving_in)


def replaced_folders(home: Path) -> list[Path]:
    return sorted(home.glob(f"{_PREFIX}*"))


def _contents(home: Path) -> list[Path]:
    return [path for path in home.iterdir() if not path.name.startswith(_STAYING)]


def _move(paths: Iterable[Path], folder: Path) -> None:
    for path in paths:
        shutil.move(path, folder / path.name)


def _settle(aside: Path) -> None:
    if aside.is_dir() and any(aside.iterdir()):
        aside.rename(aside.with_name(f"{_PREFIX}{timestamp()[:10]}-{secrets.token_hex(4)}"))
    elif aside.is_dir():
        aside.rmdir()
