"""Disk space held back for erasure, which has to write to SQLite's log before it can free anything."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from kp_proto.limits import MIB

_NAME = "node.reserve"
_LEAST, _MOST = 2 * MIB, 256 * MIB
_SHARE = 16
_SHORT = 32 * MIB


def keep(database: Path) -> None:
    """Hold a sixteenth of the database's size, if the disk can spare it."""
    path = database.with_name(_NAME)
    with suppress(OSError):
        wanted = min(max(database.stat().st_size // _SHARE, _LEAST), _MOST)
        if shutil.disk_usage(path.parent).free > 2 * wanted:
            path.touch(mode=0o600)
            with path.open("r+b") as file:
                file.truncate(wanted)
                os.posix_fallocate(file.fileno(), 0, wanted)


def release_if_short(folder: Path) -> bool:
    """Returns whether the disk is nearly full. Call it before opening the database, which needs room too."""
    if not folder.is_dir() or shutil.disk_usage(folder).free >= _SHORT:
        return False
    (folder / _NAME).unlink(missing_ok=True)
    return True
