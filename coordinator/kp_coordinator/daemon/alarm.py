"""Keeps APScheduler on the schedule that the database holds, and takes its slots."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from threading import Event

from kp_coordinator.training import timetable
from kp_runtime import scheduler
from kp_runtime.database import Database
from kp_runtime.schedule import Schedule

_RECONNECT_SECONDS = 60  # a cycle without a member wastes the others' budget on a weaker model

_log = logging.getLogger(__name__)


class Alarm:
    """The scheduler only rings. `attend` takes the slot, so one that cannot be recorded is tried again."""

    def __init__(self, database: Database, all_connected: Callable[[], bool]) -> None:
        self._database, self._all_connected = database, all_connected
        self._patient_until = time.monotonic() + _RECONNECT_SECONDS
        self._schedule: Schedule | None = None
        self._scheduler = ExitStack()
        self._ringing = Event()

    async def attend(self) -> None:
        if (schedule := timetable.current(self._database)) != self._schedule:
            self.close()
            self._ringing = Event()
            if schedule:
                since = timetable.settled_at(self._database)
                self._scheduler.enter_context(scheduler.running(schedule, since, self._ringing.set))
            self._schedule = schedule
            _log.info("schedule: %s", f"{schedule.schedule} ({schedule.timezone})" if schedule else "off")
        if schedule and self._ringing.is_set() and self._members_are_back():
            await asyncio.to_thread(timetable.take_slot, self._database, schedule, datetime.now(UTC))
            self._ringing.clear()
            if skipped := timetable.overview(self._database).last_skipped:
                _log.info("slot skipped for %s", skipped)

    def close(self) -> None:
        self._scheduler.close()

    def _members_are_back(self) -> bool:
        return time.monotonic() > self._patient_until or self._all_connected()
