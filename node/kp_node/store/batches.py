"""Long jobs as short transactions, so that agents and cycles never wait long for the write lock."""

import time
from collections.abc import Callable, Sequence

from kp_runtime.database import Database

_UNITS = 200
_PAUSE_SECONDS = 0.03  # SQLite has no queue for the lock: waiting writers poll, and need a gap to find


def in_transactions(db: Database, seqs: Sequence[int], work: Callable[[Sequence[int]], int]) -> int:
    """Call `work` on a few of the units at a time, and add up its results."""
    total = 0
    for start in range(0, len(seqs), _UNITS):
        if start:
            time.sleep(_PAUSE_SECONDS)
        with db.transaction():
            total += work(seqs[start : start + _UNITS])
    return total
