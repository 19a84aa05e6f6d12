"""The schedule, and what each of its slots does. A slot queues a cycle only for a model that is worth one."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kp_coordinator.base.schema import advance_revision
from kp_coordinator.training import cycle_queue
from kp_proto.clock import timestamp
from kp_runtime.database import Database
from kp_runtime.schedule import Schedule

_DAY = timedelta(days=1)
_LONGEST_BACKLOG_DAYS = 3650
_CLEAR_BACKLOG = 2  # times the calendar's span; less could be noise, or a quiet week


@dataclass(frozen=True)
class Overview:
    """Times are ISO 8601 in the schedule's zone. What does not apply is None."""

    schedule: str | None = None
    timezone: str | None = None
    longest_wait_days: float | None = None
    next_slot: str | None = None
    next_cycle: str | None = None
    last_slot: str | None = None
    last_skipped: str | None = None


def current(database: Database) -> Schedule | None:
    stored = database.value("SELECT schedule FROM timetable")
    return Schedule.model_validate_json(stored) if stored else None


def change(database: Database, schedule: Schedule | None) -> None:
    with database.transaction():
        database.execute(
            "UPDATE timetable SET schedule = ?, settled_at = ?, last_slot = NULL, skipped = ''",
            [schedule.model_dump_json() if schedule else None, timestamp()],
        )
        advance_revision(database)


def settled_at(database: Database) -> datetime:
    """A slot after this moment has not been taken. A clock that was once ahead must not put off the next."""
    return min(datetime.fromisoformat(database.value("SELECT settled_at FROM timetable")), datetime.now(UTC))


def take_slot(database: Database, schedule: Schedule, now: datetime) -> list[int]:
    """Queue the cycles that are worth running at `now`, and note why any other is not."""
    queued, reasons = [], []
    with database.transaction():
        due = _worthwhile_from(database, schedule, now)
        for model, earliest in due.items():
            if cycle_queue.is_busy(database, model):
                reasons.append(f"{model}: an earlier cycle had not finished")
            elif earliest > now:
                day = _first_slot(schedule, earliest).date()
                reasons.append(f"{model}: waiting until {day} for enough new traces to outweigh the noise")
            else:
                queued += cycle_queue.submit(database, model, None, now)
        database.execute(
            "UPDATE timetable SET settled_at = ?1, last_slot = ?1, skipped = ?2",
            [timestamp(now), "; ".join(reasons) if due else "there is no model to train"],
        )
        advance_revision(database)
    return queued


def note_spending(database: Database, model: str, at: datetime, signal: float) -> None:
    """Record a cycle that used up its units' budget. `signal` is proportional to their noised count.

    A cycle's count over the days since the last gives the rate at which units arrive, and so how many days'
    worth the model has had in all. That is how a backlog lengthens the wait.
    """
    rows = database.rows("SELECT * FROM spending WHERE model = ?", [model])
    first, total, backlog_days = at, signal, 0.0
    if rows:
        first, last = (min(datetime.fromisoformat(rows[0][key]), at) for key in ("first_at", "last_at"))
        total += rows[0]["signal"]
        days_used = min((at - last) / _DAY * total / signal, _LONGEST_BACKLOG_DAYS)
        calendar_days = (at - first) / _DAY + 1
        if days_used > _CLEAR_BACKLOG * calendar_days:
            backlog_days = days_used - calendar_days
    database.execute(
        "INSERT OR REPLACE INTO spending VALUES (?, ?, ?, ?, ?)",
        [model, timestamp(first), timestamp(at), total, backlog_days],
    )


def start_over(database: Database, model: str) -> None:
    """A model that has lost what it learned gets the short waits of a new one."""
    database.execute("DELETE FROM spending WHERE model = ?", [model])


def overview(database: Database, now: datetime | None = None, *, for_members: bool = False) -> Overview:
    """Why a cycle failed names members and their policies, so only the operator is told."""
    if not (schedule := current(database)):
        return Overview()
    now = now or datetime.now(UTC)
    last_slot, skipped = database.execute("SELECT last_slot, skipped FROM timetable").fetchall()[0]
    failed = database.execute(
        "SELECT model, error FROM cycles WHERE requested_at = ? AND error IS NOT NULL", [last_slot]
    )
    reasons = [f"{model}: {'the cycle did not finish' if for_members else error}" for model, error in failed]
    next_slot = next(schedule.slots_after(now))
    earliest = min(_worthwhile_from(database, schedule, now).values(), default=None)
    next_cycle = earliest and (_first_slot(schedule, earliest) if earliest > now else next_slot)
    return Overview(
        **schedule.model_dump(),
        next_slot=next_slot.isoformat(),
        next_cycle=next_cycle.isoformat() if next_cycle else None,
        last_slot=last_slot
        and datetime.fromisoformat(last_slot).astimezone(next_slot.tzinfo).isoformat(timespec="seconds"),
        last_skipped="; ".join(filter(None, [skipped, *reasons])) or None,
    )


def outlook(database: Database) -> tuple[str, str]:
    """What members are told: when the schedule will next train, and why the last slot did not."""
    seen = overview(database, for_members=True)
    return seen.next_cycle or "", seen.last_skipped or ""


def _first_slot(schedule: Schedule, earliest: datetime) -> datetime:
    return next(schedule.slots_after(earliest - timedelta(microseconds=1)))


def _worthwhile_from(database: Database, schedule: Schedule, now: datetime) -> dict[str, datetime]:
    rows = database.execute(
        """SELECT name, first_at, last_at, backlog_days
           FROM models LEFT JOIN spending ON model = name ORDER BY name"""
    )
    return {
        model: schedule.worthwhile_from(
            datetime.fromisoformat(first) - backlog_days * _DAY, datetime.fromisoformat(last)
        )
        if last
        else now
        for model, first, last, backlog_days in rows
    }
