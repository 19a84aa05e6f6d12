"""When the federation trains by itself."""

from dataclasses import asdict
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from kp_coordinator.cli.context import open_home
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PREVIEW
from kp_runtime.terminal import JsonOption, print_fields, print_json, say

if TYPE_CHECKING:
    from kp_runtime.schedule import Schedule


def schedule(
    context: typer.Context,
    cron: Annotated[
        str | None, typer.Argument(metavar="[CRON]", help="Five cron fields in quotes, such as '0 2 * * *'.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="TZ", help="Such as Europe/Berlin. UTC until one is set.")
    ] = None,
    longest_wait: Annotated[
        float | None,
        typer.Option(metavar="DAYS", help="Between a model's cycles; 0 trains at every slot. 15 until set."),
    ] = None,
    off: Annotated[bool, typer.Option("--off", help="Train only on `train`.")] = False,
    preview: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=MAX_PREVIEW, help="Only print the next N slots."),
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="TIME", help="Where the preview starts, in ISO 8601.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show or set the slots at which models are trained. A slot trains only when that is worth it."""
    from kp_coordinator.base.home import SETTINGS
    from kp_coordinator.training import timetable

    given = {"schedule": cron, "timezone": timezone, "longest_wait_days": longest_wait}
    changes: dict[str, object] = {key: value for key, value in given.items() if value is not None}
    if off and (changes or preview):
        raise ValidationError("--off goes with no other choice")
    if after is not None and not preview:
        raise ValidationError("--after goes with --preview N")
    if preview:
        stored = timetable.current(open_home(context).database) if (context.obj / SETTINGS).exists() else None
        _preview(_amended(stored, changes), preview, after, as_json)
        return
    database = open_home(context).database
    if off or changes:
        timetable.change(database, None if off else _amended(timetable.current(database), changes))
    overview = timetable.overview(database)
    if as_json:
        print_json(asdict(overview))
    elif overview.schedule:
        print_fields({key: value for key, value in asdict(overview).items() if value is not None})
    else:
        say("The schedule is off: `kp-coordinator schedule '0 2 * * *'` sets a nightly one.")


def _amended(stored: "Schedule | None", changes: dict[str, object]) -> "Schedule":
    from kp_runtime.schedule import Schedule

    if not stored and "schedule" not in changes:
        raise ValidationError("there is no schedule yet: give one, such as '0 2 * * *'")
    return Schedule.parse((stored.model_dump() if stored else {}) | changes)


def _preview(schedule: "Schedule", count: int, after: str | None, as_json: bool) -> None:
    try:
        start = datetime.now(UTC) if after is None else datetime.fromisoformat(after.strip())
        start = start.replace(tzinfo=start.tzinfo or ZoneInfo(schedule.timezone))
        slots = [slot.isoformat() for slot in islice(schedule.slots_after(start), count)]
    except (ValueError, OverflowError):
        raise ValidationError("--after: give a time such as 2030-03-30T12:00, before the year 9999") from None
    if as_json:
        print_json(slots)
    else:
        for slot in slots:
            say(slot)
