"""Spans for tests, and a sender that needs no daemon."""

import json
import time

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from kp_node.ingest.assembly import assemble_due
from kp_node.ingest.span_arrivals import receive
from kp_node.intake.otlp.from_protobuf import read_protobuf
from kp_node.store import exports
from kp_proto.units import load_unit

ANN, BOB = "kp:agent:ann", "kp:agent:bob"
_EPOCH = 1_700_000_000 * 10**9
_VALUES = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def pairs(attributes):
    return [KeyValue(key=key, value={_VALUES[type(value)]: value}) for key, value in attributes.items()]


def span(trace, number, attributes, parent=1, start=None, end=None, **more):
    start = number * 10 if start is None else start
    return Span(
        trace_id=trace.to_bytes(16, "big"),
        span_id=number.to_bytes(8, "big"),
        parent_span_id=parent.to_bytes(8, "big") if parent else b"",
        start_time_unix_nano=_EPOCH + start * 10**6,
        end_time_unix_nano=_EPOCH + (end or start + 5) * 10**6,
        attributes=pairs(attributes),
        **more,
    )


def root(trace, attributes=()):
    return span(trace, 1, {"gen_ai.operation.name": "invoke_agent", **dict(attributes)}, 0, 0, 10_000)


def tool(trace, number=2, name="lookup", attributes=(), **more):
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return span(trace, number, own | dict(attributes), **more)


def chat(trace, *turns, start, attributes=()):
    """A lone call to a model. The turns alternate from the user's, and one that is a dict is a part."""
    parts = [turn if isinstance(turn, dict) else {"type": "text", "content": turn} for turn in turns]
    messages = [{"role": ("user", "assistant")[at % 2], "parts": [part]} for at, part in enumerate(parts)]
    own = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(messages[:-1]),
        "gen_ai.output.messages": json.dumps(messages[-1:]),
    }
    return span(trace, trace, own | dict(attributes), 0, start)


def body_of(*spans, resource=()):
    group = {"resource": {"attributes": pairs(dict(resource))}, "scope_spans": [{"spans": spans}]}
    return ExportTraceServiceRequest(resource_spans=[group]).SerializeToString()


def document_of(body):
    """As the specification has it: ids in hex, enumerations as numbers."""
    request = ExportTraceServiceRequest.FromString(body)
    document = MessageToDict(request, use_integers_for_enums=True)
    [written], [sent] = document["resourceSpans"][0]["scopeSpans"], request.resource_spans[0].scope_spans
    for fields, span in zip(written["spans"], sent.spans, strict=True):
        fields.update(
            traceId=span.trace_id.hex(), spanId=span.span_id.hex(), parentSpanId=span.parent_span_id.hex()
        )
    return document


def spans_in(body):
    groups = ExportTraceServiceRequest.FromString(body).resource_spans
    return [each for group in groups for scope in group.scope_spans for each in scope.spans]


def configure(home, more="", rootless=300):
    (home.path / "node.toml").write_text(f"[otlp]\nsettle_seconds = 0\nrootless_seconds = {rootless}\n{more}")


def send(home, *spans, owner=ANN, skill=None, resource=(), assemble=True):
    issues = receive(home, read_protobuf(body_of(*spans, resource=resource)), owner, skill).issues
    if assemble:
        settle(home)
    return issues


def settle(home):
    while home.db.value("SELECT 1 FROM span_traces WHERE due <= ?", (time.time(),)):
        assemble_due(home)


def traces(home):
    return [load_unit(text) for text in exports.export(home.db)]


def calls(trace):
    return [step for step in trace.steps if step.type == "tool_call"]


def results(trace):
    answers = {step.x_result_of: step.content for step in trace.steps}
    return [answers.get(call.step_id) for call in calls(trace)]


def filed(home):
    return home.db.execute("SELECT skill, privacy_level, visibility FROM units ORDER BY seq").fetchall()


def budgets(home):
    return home.db.value("SELECT count(DISTINCT privacy_unit) FROM units")
