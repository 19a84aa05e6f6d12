"""Phoenix's spans, from its API or its data frames.

MLflow and OpenTelemetry's console exporter write a span as much the same object.
"""

from collections.abc import Iterator
from typing import Any

from kp_node.intake.exports.spans import attributes_in, labels_in, raw_span
from kp_node.intake.fields import first_of, objects_in
from kp_node.intake.otlp.wire import Attributes, RawSpan
from kp_proto.units import JsonObject

_COLUMN = "attributes."
# The conventions give these as JSON, where Phoenix may have parsed them.
_WHOLE = ("metadata", "input.value", "output.value", "json_schema", "arguments", "parameters")


def recognises(record: JsonObject) -> bool:
    if "span_id" in record:
        return "trace_id" in record and "attributes" in record
    return "context.span_id" in record or (
        isinstance(context := record.get("context"), dict) and "span_id" in context
    )


def is_mlflow_trace(record: JsonObject) -> bool:
    return "info" in record and isinstance(data := record.get("data"), dict) and "spans" in data


def spans_of_mlflow_trace(trace: JsonObject) -> Iterator[RawSpan]:
    """What is set on the whole trace, such as its session and labels, goes to each of its spans."""
    info = attributes_in(trace["info"])
    shared = attributes_in(first_of(info, "trace_metadata", "request_metadata")) | attributes_in(
        info.get("tags")
    )
    for span in objects_in(trace["data"], "spans"):
        yield from spans_of(
            span | {"attributes": labels_in(shared) | shared | attributes_in(span.get("attributes"))}
        )


def spans_of(span: JsonObject) -> Iterator[RawSpan]:
    context = attributes_in(span.get("context"))
    columns = {key.removeprefix(_COLUMN): value for key, value in span.items() if key.startswith(_COLUMN)}
    attributes = dict(_flattened(attributes_in(span.get("attributes")) | columns, ""))
    if span.get("span_kind") not in (None, "UNKNOWN"):
        attributes["openinference.span.kind"] = span["span_kind"]
    status = attributes_in(span.get("status")) or span
    events = objects_in(span, "span_events" if "span_events" in span else "events")
    message = first_of(status, "status_message", "description", "message") or ""
    yield raw_span(
        trace=context.get("trace_id") or first_of(span, "context.trace_id", "trace_id"),
        span=context.get("span_id") or first_of(span, "context.span_id", "span_id"),
        parent=first_of(span, "parent_id", "parent_span_id"),
        name=span.get("name"),
        times=(
            first_of(span, "start_time", "start_time_unix_nano"),
            first_of(span, "end_time", "end_time_unix_nano"),
        ),
        error=message if str(first_of(status, "status_code", "code", "status")).endswith("ERROR") else None,
        attributes=attributes,
        events=[
            (str(first_of(event, "name", "event_name")), attributes_in(event.get("attributes")))
            for event in events
        ],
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
