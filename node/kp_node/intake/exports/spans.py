"""What the readers of exports share. They describe a span in OpenInference's words."""

import hashlib
import re
from datetime import UTC, datetime, timedelta

from kp_node.intake.fields import embedded, identifier, wrong
from kp_node.intake.otlp.wire import Attributes, Event, RawSpan
from kp_node.intake.traces import moment_of

_HEX = re.compile("[0-9a-f]+")
_EPOCH = datetime.fromtimestamp(0, UTC)


def raw_span(
    *,
    trace: object,
    span: object,
    parent: object,
    name: object,
    times: tuple[object, object],
    error: object,
    attributes: Attributes,
    events: list[Event] | None = None,
    resource: Attributes | None = None,
) -> RawSpan:
    """`error` is None unless the span failed."""
    start, end = map(_nanoseconds, times)
    if start is None:
        raise wrong("", "has no start time in ISO 8601, so its place in the run is unknown")
    if trace is None or span is None:
        raise wrong("", "should have its own id and its trace's")
    return RawSpan(
        trace_id=_id(trace, 16),
        span_id=_id(span, 8),
        parent_id=_id(parent, 8) if parent else b"",
        name=str(name or ""),
        start=start,
        end=end or start,
        failed=error is not None,
        status_message=str(error or ""),
        attributes={key: value for key, value in attributes.items() if value is not None},
        events=events or [],
        resource=resource or {},
    )


def attributes_in(value: object) -> Attributes:
    """An object that may be given as JSON, or be missing."""
    found = embedded(value)
    return found if isinstance(found, dict) else {}


def labels_in(metadata: Attributes) -> Attributes:
    """What a user attached to a run, under the names that a span would give it."""
    return {
        key if key.lower().startswith("kp") else f"kp.{key}": value
        for key, value in metadata.items()
        if key.lower().startswith(("kp", "privacy", "visibility"))
    }


def _id(value: object, size: int) -> bytes:
    """An OpenTelemetry id stays as it is, so that a trace that also came over OTLP is stored once."""
    text = (identifier(value, "id") or "").lower()
    digits = text.removeprefix("0x").replace("-", "")
    if len(digits) == 2 * size and _HEX.fullmatch(digits):
        return bytes.fromhex(digits)
    return hashlib.sha256(text.encode()).digest()[:size]


def _nanoseconds(value: object) -> int | None:
    moment = moment_of(value)
    return max((moment - _EPOCH) // timedelta(microseconds=1) * 1000, 0) if moment else None
