"""Langfuse's traces and observations, as its download button, its API and its batch exports give them."""

import re
from collections.abc import Iterator
from contextlib import suppress

from kp_node.intake.exports.spans import attributes_in, labels_in, raw_span
from kp_node.intake.fields import first_of, list_of, object_of, wrong
from kp_node.intake.json_text import decode
from kp_node.intake.otlp.wire import Attributes, RawSpan
from kp_proto.errors import ValidationError
from kp_proto.units import JsonObject

_KINDS = {"GENERATION": "LLM", "TOOL": "TOOL", "AGENT": "AGENT"}
_TYPES = (*_KINDS, "SPAN", "EVENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
_SNAKE = re.compile("_([a-z])")


def recognises(record: JsonObject) -> bool:
    if isinstance(record.get("observations"), list) and ("trace" in record or "timestamp" in record):
        return True
    return _is_observation(record) or ("bookmarked" in record and "timestamp" in record)


def _is_observation(record: JsonObject) -> bool:
    return record.get("type") in _TYPES and first_of(record, "traceId", "trace_id") is not None


def spans_of(record: JsonObject) -> Iterator[RawSpan]:
    if _is_observation(record):
        yield _observation(_camel_case(record), None)
        return
    trace = _camel_case(object_of(record.get("trace", record), "trace"))
    observations = list_of(record.get("observations") or trace.get("observations"), "observations")
    if any(isinstance(observation, str) for observation in observations):
        raise wrong("observations", "lists only ids; fetch each trace by its id, or export the observations")
    yield raw_span(
        trace=trace.get("id"),
        span=f"trace {trace.get('id')}",
        parent=None,
        name=trace.get("name"),
        times=(trace.get("timestamp"), None),
        error=None,
        attributes={"openinference.span.kind": "CHAIN", **_described(trace)},
    )
    for observation in observations:
        yield _observation(_camel_case(object_of(observation, "observations")), trace.get("id"))


def _observation(observation: JsonObject, trace: object) -> RawSpan:
    metadata = attributes_in(observation.get("metadata"))
    # What came over OTLP keeps its attributes, less the messages. They know a tool's name and call id.
    sent = attributes_in(metadata.get("attributes"))
    attributes = sent | _described(observation)
    if not any(key in sent for key in ("ai.operationId", "openinference.span.kind", "gen_ai.operation.name")):
        attributes["openinference.span.kind"] = _KINDS.get(str(observation.get("type")), "CHAIN")
    if usage := attributes_in(observation.get("usageDetails")) or attributes_in(observation.get("usage")):
        attributes["langfuse.observation.usage_details"] = usage
    return raw_span(
        trace=observation.get("traceId") or trace,
        span=observation.get("id"),
        parent=observation.get("parentObservationId"),
        name=observation.get("name"),
        times=(observation.get("startTime"), observation.get("endTime")),
        error=observation.get("statusMessage") or "" if observation.get("level") == "ERROR" else None,
        attributes=attributes,
        resource=attributes_in(metadata.get("resourceAttributes")),
    )


def _described(record: JsonObject) -> Attributes:
    described = {
        **labels_in(attributes_in(record.get("metadata"))),
        "session.id": record.get("sessionId"),
        "user.id": record.get("userId"),
        "input.value": _value(record.get("input")),
        "output.value": _value(record.get("output")),
    }
    return {key: value for key, value in described.items() if value is not None}


def _value(value: object) -> object:
    """Some exports give a text as JSON, in quotes."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValidationError):
            return decode(value)
    return value


def _camel_case(record: JsonObject) -> JsonObject:
    return {_SNAKE.sub(lambda found: found[1].upper(), key): value for key, value in record.items()}
