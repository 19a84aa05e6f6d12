"""Phoenix's spans, from its API or its data frames, and the like from OpenTelemetry's console exporter."""

from collections.abc import Iterator
from typing import Any

from kp_node.intake.exports.spans import attributes_in, raw_span
from kp_node.intake.fields import first_of, list_of, object_of
from kp_node.intake.otlp.wire import Attributes, RawSpan
from kp_proto.units import JsonObject

_COLUMN = "attributes."
# The conventions give these as JSON, where Phoenix may have parsed them.
_WHOLE = ("metadata", "input.value", "output.value", "json_schema", "arguments", "parameters")


def recognises(record: JsonObject) -> bool:
    context = record.get("context")
    return "context.span_id" in record or (isinstance(context, dict) and "span_id" in context)


def spans_of(span: JsonObject) -> Iterator[RawSpan]:
    context = attributes_in(span.get("context"))
    columns = {key.removeprefix(_COLUMN): value for key, value in span.items() if key.startswith(_COLUMN)}
    attributes = dict(_flattened(attributes_in(span.get("attributes")) | columns, ""))
    if span.get("span_kind") not in (None, "UNKNOWN"):
        attributes["openinference.span.kind"] = span["span_kind"]
    status = attributes_in(span.get("status")) or span
    events = [object_of(event, "events") for event in list_of(span.get("events"), "events")]
    message = first_of(status, "status_message", "description") or ""
    yield raw_span(
        trace=context.get("trace_id") or span.get("context.trace_id"),
        span=context.get("span_id") or span.get("context.span_id"),
        parent=span.get("parent_id"),
        name=span.get("name"),
        times=(span.get("start_time"), span.get("end_time")),
        error=message if status.get("status_code") == "ERROR" else None,
        attributes=attributes,
        events=[(str(event.get("name")), attributes_in(event.get("attributes"))) for event in events],
        resource=attributes_in(attributes_in(span.get("resource")).get("attributes")),
    )


def _flattened(attributes: Attributes, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in attributes.items():
        name = prefix + key
        if isinstance(value, dict) and not name.endswith(_WHOLE):
            yield from _flattened(value, f"{name}.")
        elif isinstance(value, list) and name.startswith("llm.") and not name.endswith(_WHOLE):
            yield from _flattened({str(index): each for index, each in enumerate(value)}, f"{name}.")
        else:
            yield name, value
