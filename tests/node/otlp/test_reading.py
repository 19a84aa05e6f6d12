"""Both encodings, whole and damaged."""

import gzip
import json

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from kp_node.ingest.span_arrivals import receive
from kp_node.intake.otlp.files import is_otlp_protobuf
from kp_node.intake.otlp.from_json import read_json
from kp_node.intake.otlp.from_protobuf import read_protobuf
from kp_node.intake.otlp.run import SpanRun
from kp_node.intake.otlp.span import span_of
from kp_node.intake.otlp.wire import TooLargeError, inflate
from kp_proto.errors import ValidationError
from kp_proto.units import load_unit
from tests.node.otlp.sending import ANN, body_of, document_of, filed, results, root, settle, tool, traces

BODY = body_of(
    tool(1, attributes={"output.value": "MARK", "n": 7}, status={"code": 2}), root(1), resource={"a": 1.5}
)


def field(number, payload):
    length, size = bytearray(), len(payload)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + payload


def request_of(span):
    return field(1, field(2, field(2, span)))


def nested_span(trace, depth):
    value = b""
    for _ in range(depth):
        value = field(5, field(1, value))
    return tool(trace, 7).SerializeToString() + field(9, field(1, b"deep") + field(2, value))


def test_every_dialect_of_json_reads_as_protobuf_does():
    request = ExportTraceServiceRequest.FromString(BODY)
    for document in (
        document_of(BODY),
        MessageToDict(request),
        MessageToDict(request, preserving_proto_field_name=True),
    ):
        assert read_json(b"\xef\xbb\xbf" + json.dumps(document).encode()) == read_protobuf(BODY)


def test_unstorable_text_is_replaced():
    text = json.dumps(document_of(BODY)).encode()
    for request in (
        read_protobuf(BODY.replace(b"MARK", b"a\0\xffb")),
        read_json(text.replace(b"MARK", rb"a\u0000\ud800b")),
        read_json(text.replace(b"MARK", b"a\0\xffb")),
    ):
        assert request.spans[0].attributes["output.value"] == "a\ufffd\ufffdb"


@pytest.mark.slow
@pytest.mark.parametrize("depth", [40, 5000])
def test_a_bad_span_costs_no_other_and_makes_its_trace_private(home, depth):
    large = "x" * 5_000_000
    good = body_of(tool(2, attributes={"output.value": large}), root(2))
    body = BODY + request_of(nested_span(1, depth)) + request_of(b"\xff") + body_of(tool(0)) + good
    assert len(receive(home, read_protobuf(body), ANN, "support").issues) == 3
    settle(home)
    assert [results(trace) for trace in traces(home)] == [["MARK"], [large]]
    assert [level for _, level, _ in filed(home)] == ["private", "federated"]


@pytest.mark.parametrize(
    "flaw", [{"spanId": "zz"}, {"traceId": 5}, {"attributes": 1}, {"endTimeUnixNano": -1}]
)
def test_a_bad_json_span_is_named(flaw):
    document = document_of(BODY)
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][0].update(flaw)
    request = read_json(json.dumps(document).encode())
    assert len(request.spans) == 1
    assert request.issues[0].path.startswith("resourceSpans.0.scopeSpans.0.spans.0")


def test_gzip_in_several_members_or_cut_short():
    assert inflate(gzip.compress(b"a") + gzip.compress(b"b")) == b"ab"
    with pytest.raises(ValidationError):
        inflate(gzip.compress(BODY)[:-9])


def test_a_span_of_countless_empty_attributes_is_not_built():
    with pytest.raises(TooLargeError):
        read_protobuf(request_of(b"\x4a\x00" * 10_000_000))


def test_protobuf_is_told_from_json():
    assert is_otlp_protobuf(BODY) and is_otlp_protobuf(body_of(tool(1)))
    assert not any(map(is_otlp_protobuf, (b'\n{\n \n"a": 1}', b"\n\n\n\n\n\n{}", b"\n", b"")))


@given(st.integers(0, len(BODY)), st.binary(max_size=4), st.integers(0, 4))
def test_damaged_bytes_give_spans_or_a_clear_error(at, junk, cut):
    text = json.dumps(document_of(BODY)).encode()
    for read, body, place in ((read_protobuf, BODY, at), (read_json, text, 3 * at)):
        try:
            request = read(body[:place] + junk + body[place + cut :])
        except ValidationError:
            continue
        assert all(len(span.trace_id) == 16 for span in request.spans)


WORDS = st.sampled_from(
    [
        "role",
        "parts",
        "type",
        "content",
        "id",
        "name",
        "arguments",
        "response",
        "kwargs",
        "data",
        "output",
        "",
        "tool",
        "assistant",
        "user",
        "tool_call",
        "tool_call_response",
        "tool_call_id",
        "input_str",
        "tags",
    ]
)
VALUES = st.recursive(
    WORDS | st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
)
KEYS = st.sampled_from(
    [
        "gen_ai.input.messages",
        "gen_ai.output.messages",
        "input.value",
        "output.value",
        "kp.confidence",
        "gen_ai.prompt.0.role",
        "gen_ai.completion.0.tool_calls.0.name",
        "gen_ai.tool.name",
        "metadata",
    ]
)
KINDS = st.sampled_from(["chat", "execute_tool", "invoke_agent"])


@pytest.mark.slow
@given(
    st.lists(st.tuples(KINDS, st.dictionaries(KEYS, VALUES), st.integers(0, 2**64 - 1)), max_size=5),
    st.randoms(),
)
def test_any_attributes_give_one_valid_trace_in_any_order(drawn, random):
    sample = read_protobuf(BODY).spans[0]
    spans = [span_of(sample, None)]
    for number, (kind, attributes, start) in enumerate(drawn):
        written = {key: json.dumps(value) if number % 2 else value for key, value in attributes.items()}
        written["gen_ai.operation.name"] = kind
        spans.append(
            span_of(sample._replace(span_id=bytes([number + 1] * 8), attributes=written, start=start), None)
        )
    first, second = (
        SpanRun(random.sample(spans, len(spans))).trace("kp:trace:1", "c", None) for _ in range(2)
    )
    assert load_unit(first.to_json()).steps == second.steps


def test_messages_that_were_cut_short_are_not_taken_for_a_request():
    cut = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": '[{"role": "user", "par'}
    raw = read_protobuf(BODY).spans[0]._replace(attributes=cut | {"gen_ai.output.messages": "Hello"})
    assert [step["content"] for step in SpanRun([span_of(raw, None)]).transcript.fields] == ["Hello"]
