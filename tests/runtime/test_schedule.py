import threading
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from kp_proto.errors import ValidationError
from kp_runtime import scheduler
from kp_runtime.schedule import Schedule


def slots(line, after, count, zone="UTC"):
    found = Schedule(schedule=line, timezone=zone).slots_after(datetime.fromisoformat(after))
    return [slot.isoformat() for slot in islice(found, count)]


@pytest.mark.parametrize("weekday", ["0", "7", "SUN"])
def test_sunday(weekday):
    assert slots(f"0 2 * * {weekday}", "2027-01-01T00:00Z", 1) == ["2027-01-03T02:00:00+00:00"]


def test_a_daily_job_fires_once_on_both_clock_change_days():
    assert slots("30 2 * * *", "2027-03-27T12:00Z", 2, "Europe/Berlin") == [
        "2027-03-28T03:00:00+02:00",
        "2027-03-29T02:30:00+02:00",
    ]
    assert slots("30 2 * * *", "2027-10-30T12:00Z", 2, "Europe/Berlin") == [
        "2027-10-31T02:30:00+02:00",
        "2027-11-01T02:30:00+01:00",
    ]


def test_asking_again_in_the_repeated_hour_does_not_fire_again():
    assert slots("30 2 * * *", "2027-10-31T02:10+01:00", 1, "Europe/Berlin") == ["2027-11-01T02:30:00+01:00"]


@pytest.mark.parametrize(
    "values",
    [{"schedule": line} for line in ("", "61 * * * *", "* * * * * *", "0 0 30 2 *")]
    + [{"schedule": "* * * * *", "timezone": zone} for zone in ("Mars/Base", "../etc", "", "Europe")],
)
def test_a_bad_schedule_is_refused(values):
    with pytest.raises(ValidationError):
        Schedule.parse(values)


@pytest.mark.parametrize(("longest", "nights"), [(15, [1, 3, 7, 15, 30, 45, 60]), (0, list(range(1, 61)))])
def test_the_wait_doubles_up_to_the_longest(longest, nights):
    schedule, start = (
        Schedule(schedule="0 3 * * *", longest_wait_days=longest),
        datetime(2027, 1, 1, 4, tzinfo=UTC),
    )
    used = []
    for slot in islice(schedule.slots_after(start), 60):
        if not used or slot >= schedule.worthwhile_from(used[0], used[-1]):
            used.append(slot)
    assert [(slot - start).days + 1 for slot in used] == nights


@pytest.mark.parametrize(("years_down", "runs"), [(0, 0), (5, 1)])
def test_missed_slots_make_one_run(years_down, runs):
    ran = threading.Semaphore(0)
    last_slot = datetime.now(UTC) - timedelta(days=366 * years_down)
    with scheduler.running(Schedule(schedule="0 0 1 1 *"), last_slot, ran.release):
        assert all(ran.acquire(timeout=30) for _ in range(runs))
        assert not ran.acquire(timeout=0.2)
