"""One conversation as each API writes it gives the same steps."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kp_node.intake.chat import steps_of
from kp_node.intake.files import unit_of
from kp_proto.errors import ValidationError
from tests.reference import DATA, needs_data

USER = {"role": "user", "content": "Refund 7"}
CHAT = {
    "messages": [
        {"role": "system", "content": "Be brief"},
        USER,
        {
            "role": "assistant",
            "content": "Looking",
            "tool_calls": [
                {"id": "a", "function": {"name": "lookup", "arguments": '{"order": 7}'}},
                {"id": "b", "function": {"name": "policy", "arguments": "{}"}},
            ],
        },
        {"role": "tool", "tool_call_id": "b", "content": "30 days"},
        {"role": "tool", "tool_call_id": "a", "content": "Error: busy"},
    ]
}
ANTHROPIC = {
    "system": [{"type": "text", "text": "Be brief"}],
    "messages": [
        USER,
        {
            "role": "assistant",
            "content": [
                {"type": "redacted_thinking", "data": "opaque"},
                {"type": "text", "text": "Looking"},
                {"type": "tool_use", "id": "a", "name": "lookup", "input": {"order": 7}},
                {"type": "tool_use", "id": "b", "name": "policy", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "30 days"}]},
                {"type": "tool_result", "tool_use_id": "a", "content": "Error: busy", "is_error": True},
            ],
        },
    ],
}
RESPONSES = {
    "instructions": "Be brief",
    "input": [
        USER,
        {"type": "reasoning", "summary": [], "encrypted_content": "opaque"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking"}]},
        {"type": "function_call", "call_id": "a", "id": "fc_1", "name": "lookup", "arguments": '{"order":7}'},
        {"type": "function_call", "call_id": "b", "name": "policy", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "b", "output": "30 days"},
        {"type": "function_call_output", "call_id": "a", "output": "Error: busy"},
    ],
}
SORRY = {"role": "assistant", "content": "Sorry"}


def calls(steps):
    return [(step.tool.name, step.x_group, bool(step.x_failed)) for step in steps if step.tool]


@pytest.mark.parametrize("log", [ANTHROPIC, RESPONSES])
def test_every_format_gives_the_same_trace(log):
    trace = unit_of(log)
    assert calls(trace.steps) == [("lookup", 0, True), ("policy", 0, False)]
    assert (trace.id, trace.steps) == (unit_of(CHAT).id, unit_of(CHAT).steps)
    assert steps_of(log.get("messages") or log["input"]) == steps_of(CHAT["messages"][1:])


@pytest.mark.parametrize(
    "log",
    [
        {"request": CHAT, "response": {"choices": [{"message": SORRY}]}},
        {
            "request": {"body": CHAT},
            "response": {"status_code": 200, "body": {"choices": [{"message": SORRY}]}},
        },
        {
            "request": ANTHROPIC,
            "response": {"type": "message", "content": [{"type": "text", "text": "Sorry"}]},
        },
        {"request": RESPONSES, "response": {"output": [SORRY], "error": None}},
        RESPONSES | {"output": [SORRY]},
        CHAT | {"response": SORRY},
    ],
)
def test_a_response_continues_its_request(log):
    assert unit_of(log).steps == steps_of([*CHAT["messages"], SORRY])


def test_runs_that_differ_only_in_their_call_ids_are_two_runs():
    assert unit_of(json.loads(json.dumps(CHAT).replace('"a"', '"c"'))).id != unit_of(CHAT).id


def test_a_pair_keeps_the_privacy_and_conversation_of_its_request():
    request = RESPONSES | {"metadata": {"privacy_level": "private"}, "conversation": {"id": "conv_1"}}
    trace = unit_of({"privacy_level": "aggregated", "request": request, "response": {"error": "overloaded"}})
    assert (trace.metadata.privacy_level, trace.metadata.x_policy_inherited) == ("private", None)
    assert trace.x_conversation_id == "conv_1"


def test_tools_that_the_provider_ran():
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": {"error_code": "unavailable"}},
        {"type": "tool_use", "id": "t", "name": "lookup", "input": {}},
    ]
    items = [
        {"type": "web_search_call", "id": "s", "status": "failed", "action": {"query": "x"}},
        {"type": "mcp_call", "id": "t", "name": "lookup", "arguments": "{}", "output": "found"},
    ]
    for messages in ([{"role": "assistant", "content": blocks}], items):
        assert calls(steps_of(messages)) == [("web_search", 0, True), ("lookup", 1, False)]


@pytest.mark.parametrize(
    ("log", "path"),
    [
        ({"input": [USER, {"type": "function_call", "call_id": "a"}]}, "input.1.name"),
        ({"input": [{"type": "novelty"}]}, "input.0.role"),
        ({"request": {"messages": [7]}}, "request.messages.0"),
        ({"request": CHAT, "response": {"candidates": []}}, "response"),
    ],
)
def test_a_wrong_field_is_named(log, path):
    with pytest.raises(ValidationError) as raised:
        unit_of(log)
    assert raised.value.issues[0].path == path


WORDS = st.sampled_from(
    [
        "role",
        "type",
        "content",
        "input",
        "output",
        "request",
        "response",
        "body",
        "messages",
        "system",
        "choices",
        "message",
        "name",
        "id",
        "call_id",
        "user",
        "assistant",
        "tool_use",
        "tool_result",
        "thinking",
        "reasoning",
        "function_call",
        "function_call_output",
        "metadata",
    ]
)
VALUES = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner),
)


@pytest.mark.slow
@given(st.data())
def test_a_damaged_log_gives_a_trace_or_a_validation_error(data):
    log = holder = json.loads(json.dumps({"request": data.draw(st.sampled_from([ANTHROPIC, RESPONSES]))}))
    for _ in range(data.draw(st.integers(1, 6))):
        parent, key = (
            holder,
            data.draw(st.sampled_from(list(holder) if type(holder) is dict else range(len(holder)))),
        )
        if not (holder := parent[key]) or not isinstance(holder, dict | list):
            break
    parent[key] = data.draw(VALUES)
    try:
        assert unit_of(log).steps
    except ValidationError as error:
        assert error.issues


@needs_data
def test_recorded_requests_keep_every_call_and_result():
    for path in (DATA / "chat").iterdir():
        text = path.read_text()
        steps = unit_of(json.loads(text)).steps
        expected = text.count('"tool_use"') + text.count('"function_call"')
        assert len(calls(steps)) == sum(step.x_result_of is not None for step in steps) == expected > 0
    retry = unit_of(json.loads((DATA / "chat" / "responses_model_retry.json").read_text()))
    assert calls(retry.steps) == [("get_location", 0, True), ("get_location", 0, False)]
