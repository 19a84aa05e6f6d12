"""Running a job at a schedule's slots, on APScheduler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from kp_runtime.schedule import Schedule


class _CronTrigger(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own takes weekday 0 for Monday."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        # From now, not from the previous slot: however many were missed, they make one run.
        return next(self._schedule.slots_after(now)).astimezone(UTC)


@contextmanager
def running(schedule: Schedule, last_slot: datetime | None, job: Callable[[], None]) -> Iterator[None]:
    """Call `job` at each slot, never twice at once, and at once if a slot has passed since `last_slot`."""
    now = datetime.now(UTC)
    first = max(now, next(schedule.slots_after(last_slot or now)).astimezone(UTC))
    scheduler = BackgroundScheduler(timezone=UTC)
    # By default APScheduler skips a job that is one second late.
    scheduler.add_job(
        job, _CronTrigger(schedule), next_run_time=first, misfire_grace_time=None, max_instances=1
    )
    scheduler.start()
    try:
        yield
    finally:
        scheduler.shutdown(wait=False)
