"""Times as they are written everywhere: UTC, to the millisecond, ending in Z, so that they sort as text."""

from datetime import UTC, datetime


def timestamp(moment: datetime | None = None) -> str:
    """Write a moment, by default the present one."""
    moment = moment.astimezone(UTC) if moment else datetime.now(UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
