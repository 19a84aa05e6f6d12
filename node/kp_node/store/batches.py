"""Long jobs as short transactions, so that agents and cycles never wait long for the write lock."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from kp_proto.limits import MIB
from kp_runtime.database import Database

_UNITS, _BYTES = 200, MIB
_WORK_SECONDS = 0.4
_PAUSE_SECONDS = 0.12  # SQLite has no queue for the lock: a waiting writer tries again every 0.1 s


class Pace:
    """Leaves the write lock free now and then, for long enough that every waiting writer tries it."""

    def __init__(self, work_seconds: float = _WORK_SECONDS) -> None:
        self._work_seconds, self._since = work_seconds, time.monotonic()

    @contextmanager
    def step(self) -> Iterator[None]:
        if time.monotonic() - self._since > self._work_seconds:
            time.sleep(_PAUSE_SECONDS)
            self._since = time.monotonic()
        yield


def by_size(sizes: Iterable[tuple[int, int]], most: int = _UNITS) -> Iterator[list[int]]:
    """Batches of keys whose sizes in bytes add up to little, or of one that is larger."""
    batch, total = list[int](), 0
    for key, size in sizes:
        if batch and (len(batch) == most or total + size > _BYTES):
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += size
    if batch:
        yield batch


def in_transactions(db: Database, seqs: Sequence[int], work: Callable[[Sequence[int]], int]) -> int:
    """Call `work` on a few of the units at a time, and add up its results."""
    total, pace = 0, Pace()
    for start in range(0, len(seqs), _UNITS):
        with pace.step(), db.transaction():
            total += work(seqs[start : start + _UNITS])
    return total
