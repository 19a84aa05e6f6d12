"""Times as an operator types them."""

from datetime import UTC, datetime, timedelta

from kp_proto.clock import timestamp
from kp_proto.errors import ValidationError


def moment_of(text: str | None, *, end: bool = False) -> str | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text.strip())
        if end and len(text.strip()) <= len("2027-01-31"):
            moment += timedelta(days=1)
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise ValidationError(
            f"{text!r} is not a time: write it as 2027-01-31 or 2027-01-31T09:30+01:00"
        ) from None


def period_of(since: str | None, until: str | None) -> tuple[str | None, str | None]:
    start, end = moment_of(since), moment_of(until, end=True)
    if start and end and start >= end:
        raise ValidationError("the period must start before it ends")
    return start, end
