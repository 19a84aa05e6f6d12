"""When something has been kept long enough to be deleted, without trusting a clock that has leapt ahead.

A leap looks the same as a long time switched off. So after one that is more than a tenth of the period, age
is counted from the last time that was believed, plus the time for which the daemon has run since. Once it has
run for a whole period, all that was stored before the leap is due by either count, and the clock is believed.
"""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

from kp_node.store import facts
from kp_runtime.database import Database
from kp_runtime.sqlite import sqlite3

_LEAST_LEAP = timedelta(hours=1)

Kind = Literal["units", "ledger bytes"]


class Clock:
    """One for each kind of thing that expires, for as long as the daemon runs."""

    def __init__(self, db: Database, kind: Kind) -> None:
        self._db, self._kind = db, kind
        self._read_at = time.monotonic()
        # Read now, before the daemon stores anything by the clock that is in question.
        self._believed, self._doubted_for = _state(db, kind) or (_last_arrival(db) or time.time(), None)

    def cutoff(self, period: timedelta) -> datetime:
        """What was stored before this moment is due."""
        now, last_read_at, self._read_at = time.time(), self._read_at, time.monotonic()
        elapsed = self._read_at - last_read_at
        believed = self._believed + elapsed
        doubted_for = 0 if self._doubted_for is None else self._doubted_for + elapsed
        leapt = now - believed > max(period / 10, _LEAST_LEAP).total_seconds()
        doubts = leapt and doubted_for < period.total_seconds()
        self._believed, self._doubted_for = (believed, doubted_for) if doubts else (now, None)
        with suppress(sqlite3.OperationalError):  # a full disk must not stop what would free it
            facts.write(self._db, _fact(self._kind), (self._believed, self._doubted_for))
        return datetime.fromtimestamp(self._believed, UTC) - period


def doubted_leap(db: Database) -> timedelta | None:
    """How far the clock is ahead of the time by which units expire, if it is not believed."""
    believed, doubted_for = _state(db, "units") or (0, None)
    return None if doubted_for is None else timedelta(seconds=time.time() - believed)


def _last_arrival(db: Database) -> float | None:
    found: float | None = db.value("SELECT unixepoch(stored_at) FROM units ORDER BY seq DESC LIMIT 1")
    return found


def _state(db: Database, kind: Kind) -> tuple[float, float | None] | None:
    """The time that was last believed, and for how long the daemon has run on a clock that it doubts."""
    state: tuple[float, float | None] | None = facts.read(db, _fact(kind))
    return state


def _fact(kind: Kind) -> str:
    return f"clock of {kind}"
