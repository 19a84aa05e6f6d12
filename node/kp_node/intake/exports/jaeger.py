"""Jaeger's traces, as its API and its download button give them."""

from collections.abc import Iterator

from kp_node.intake.exports.spans import attributes_in, raw_span
from kp_node.intake.fields import objects_in
from kp_node.intake.otlp.wire import Attributes, RawSpan
from kp_proto.units import JsonObject


def recognises(record: JsonObject) -> bool:
    return "traceID" in record and isinstance(record.get("spans"), list)


def spans_of(trace: JsonObject) -> Iterator[RawSpan]:
    for span in objects_in(trace, "spans"):
        process = attributes_in(attributes_in(trace.get("processes")).get(str(span.get("processID"))))
        tags, logs = _tags(span, "tags"), [_tags(log, "fields") for log in objects_in(span, "logs")]
        parents = (
            each.get("spanID") for each in objects_in(span, "references") if each.get("refType") == "CHILD_OF"
        )
        start, duration = span.get("startTime"), span.get("duration")
        failed = tags.get("error") is True or tags.get("otel.status_code") == "ERROR"
        yield raw_span(
            trace=span.get("traceID"),
            span=span.get("spanID"),
            parent=next(parents, None),
            name=span.get("operationName"),
            times=(start, start + duration if isinstance(start, int) and isinstance(duration, int) else None),
            error=tags.get("otel.status_description") or "" if failed else None,
            attributes=tags,
            events=[(str(log.get("event")), log) for log in logs],
            resource={"service.name": process.get("serviceName"), **_tags(process, "tags")},
        )


def _tags(holder: JsonObject, key: str) -> Attributes:
    return {str(tag.get("key")): tag.get("value") for tag in objects_in(holder, key)}
