"""When recurring work is due: cron's slots, thinned out so that each use of a slot is worth its budget."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field

from kp_runtime.settings import Settings

_FIRST_SPAN = timedelta(days=1)
_SLACK = timedelta(hours=12)  # so that a nightly slot does not hang on a few seconds either way


def _cron_line(text: str) -> str:
    try:
        if len(text.split()) != 5:
            raise ValueError("a cron line has five fields: minute, hour, day, month and weekday")
        next(CronSim(text, datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(f"not a cron line: {error}") from None
    except StopIteration:
        raise ValueError("this cron line never fires") from None
    return text


def _zone_name(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("not a time zone; they are written like Europe/Berlin") from None
    return name


CronLine = Annotated[str, AfterValidator(_cron_line)]
ZoneName = Annotated[str, AfterValidator(_zone_name)]


class Schedule(Settings):
    schedule: CronLine
    timezone: ZoneName = "UTC"
    longest_wait_days: float = Field(default=15, ge=0, le=3650)

    def slots_after(self, moment: datetime) -> Iterator[datetime]:
        """By cron's rules: 0 and 7 are Sunday, and a daily job fires once on a day when the clocks change."""
        slots = CronSim(self.schedule, moment.astimezone(ZoneInfo(self.timezone)))
        # In the hour that repeats, cronsim starts again from the first pass.
        return (slot for slot in slots if slot.timestamp() > moment.timestamp())

    def worthwhile_from(self, first: datetime, last: datetime) -> datetime:
        """The earliest that a slot should be used, given the first and the latest use.

        Each use spends the whole budget of what has arrived since the last, and a small batch drowns in its
        noise. So the wait grows to match the span already used: nights 1, 3, 7, 15, 30. It looks at no data.
        """
        span = last - first + _FIRST_SPAN
        longest = timedelta(days=self.longest_wait_days)
        return last + min(span + _SLACK, longest - min(_SLACK, longest / 2))
