"""How the daemon speaks of a failure without repeating the data that caused it."""

import traceback
from pathlib import Path

from kp_proto.errors import KPError
from kp_runtime.sqlite import sqlite3

_FRAMES = 6


def describe_failure(error: BaseException) -> str:
    """An unforeseen error's own message may quote a trace, so it gives only its type and its place."""
    if isinstance(error, KPError | OSError | sqlite3.OperationalError):
        return str(error)
    frames = reversed(traceback.extract_tb(error.__traceback__)[-_FRAMES:])
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"unexpected {type(error).__name__} at {places}"
