import gzip
import json
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kp_node.intake.chat import steps_of, trace_of
from kp_node.intake.failures import looks_failed
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_STEPS
from kp_proto.units import load_unit
from tests.reference import recorded

HELLO = [{"role": "user", "content": "Hello"}]


def calling(*calls, text=None, arguments="{}"):
    tool_calls = [{"id": id_, "function": {"name": name, "arguments": arguments}} for id_, name in calls]
    return {"role": "assistant", "content": text, "tool_calls": tool_calls}


def result(id_, content="ok", **more):
    return {"role": "tool", "tool_call_id": id_, "content": content, **more}


def links(*messages):
    return [step.x_result_of for step in steps_of(list(messages)) if step.type == "observation"]


def test_parallel_calls_a_failure_and_a_retry():
    trace = trace_of(
        {
            "messages": [
                {"role": "developer", "content": "Be brief"},
                {"role": "user", "content": [{"type": "text", "text": "Refund"}, {"type": "image_url"}]},
                calling(("a", "order"), ("b", "user"), text="Looking"),
                result("b"),
                result("a", "Error: timeout"),
                calling(("a", "order")),
                result("a"),
                {"role": "assistant", "content": "Done"},
            ]
        }
    )
    assert [(s.type, s.x_role, s.x_group, s.x_result_of, s.x_failed) for s in trace.steps] == [
        ("observation", "system", None, None, None),
        ("observation", "user", None, None, None),
        ("thought", "assistant", 0, None, None),
        ("tool_call", None, 0, None, True),
        ("tool_call", None, 0, None, None),
        ("observation", None, None, 4, None),
        ("observation", None, None, 3, True),
        ("error_recovery", None, None, None, None),
        ("tool_call", None, 1, None, None),
        ("observation", None, None, 8, None),
        ("thought", "assistant", None, None, None),
    ]
    assert (trace.task.objective, trace.outcome.result_summary) == ("Refund\n[image_url]", "Done")


def test_results_find_their_calls():
    assert links(result("a"), calling(("a", "x"))) == [1]
    assert links(calling(("a", "x"), ("b", "y")), result("b"), result("stray")) == [1, 0]
    assert links(calling(("a", "x")), result("stray"), result("a")) == [None, 0]
    assert links(calling(("a", "x")), result("a"), result("stray")) == [0, None]
    assert links(calling(("a", "x"), ("a", "y")), result("a"), result("a")) == [0, 1]
    assert links(calling((None, "x"), (None, "y")), result(None, name="y"), result(None)) == [1, 0]


def test_legacy_function_call():
    call, answer = steps_of(
        [
            {"role": "assistant", "function_call": {"name": "order", "arguments": '{"n": 1}'}},
            {"role": "function", "name": "order", "content": {"total": 3}},
        ]
    )
    assert (call.tool.name, call.input, call.x_group) == ("order", {"n": 1}, 0)
    assert (answer.x_result_of, answer.content) == (0, '{"total":3}')


@pytest.mark.parametrize("given_", ['{"n": ', "[1]", '{"n": NaN}', 3, '{"n":' * 99 + "1" + "}" * 99])
def test_unusable_arguments_are_kept_as_they_came(given_):
    assert steps_of([calling(("a", "x"), arguments=given_)])[0].input == {"x_arguments": given_}


@pytest.mark.parametrize(
    "text",
    ["Error: no seats", "KeyError: 'id'", '{"error": "denied"}', "Order not found.", "Invalid address."],
)
def test_failure_text(text):
    assert looks_failed(text)
    assert steps_of([result("a", text, is_error=False)])[0].x_failed is None


@pytest.mark.parametrize("text", ["No orders found.", "Error rate is 2%", '{"error": null}', "[]", ""])
def test_ordinary_text(text):
    assert not looks_failed(text)
    assert steps_of([result("a", text, is_error=True)])[0].x_failed


@pytest.mark.parametrize(
    ("given_", "success", "unknown"), [(True, True, None), (False, False, None), (None, True, True)]
)
def test_outcome(given_, success, unknown):
    trace = trace_of({"messages": HELLO, "success": given_})
    assert (trace.metadata.success, trace.metadata.x_outcome_unknown) == (success, unknown)
    assert trace.outcome.confidence == 0.8


@pytest.mark.parametrize(
    ("ids", "conversation"),
    [
        ({}, None),
        ({"id": 0}, "0"),
        ({"id": 17.0}, "17"),
        ({"id": "a", "session_id": "s", "conversation_id": None}, "s"),
        ({"id": "a", "metadata": {"thread_id": 4}}, "4"),
    ],
)
def test_conversation_id(ids, conversation):
    assert trace_of({"messages": HELLO, **ids}).x_conversation_id == conversation


def test_id_follows_ids_and_messages_only():
    log = {"id": 1, "messages": HELLO}
    assert trace_of(log).id == trace_of(log | {"privacy_level": "private", "success": True}).id
    assert trace_of(log).content_digest() == trace_of(log).content_digest()
    others = [log, log | {"id": 2}, log | {"thread_id": 2}, log | {"messages": HELLO * 2}]
    assert len({trace_of(other).id for other in others}) == 4


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({"privacy_level": None}, ("private", "private", True)),
        ({"privacy_level": "Federated"}, ("federated", "network", None)),
        ({"metadata": {"visibility": "org"}}, ("federated", "org", None)),
        (
            {"privacy_level": "aggregated", "metadata": {"privacyLevel": "private"}},
            ("private", "network", None),
        ),
        ({"privacy_levle": "private"}, ("private", "network", None)),
        ({"metadata": {"kp.privacy_level": "private"}}, ("private", "network", None)),
    ],
)
def test_own_privacy(own, expected):
    metadata = trace_of({"messages": HELLO, **own}).metadata
    assert (metadata.privacy_level, metadata.visibility, metadata.x_policy_inherited) == expected


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"privacy_level": "secret"}, "privacy_level"),
        ({"metadata": {"visibility": False}}, "metadata.visibility"),
        ({"success": "secret"}, "success"),
        ({"id": ["secret"]}, "id"),
        ({"messages": []}, "messages"),
        ({"messages": HELLO * (MAX_STEPS + 1)}, "messages"),
        ({"messages": [*HELLO, {"role": "secret"}]}, "messages.1.role"),
        ({"messages": [calling(("a", 7))]}, "messages.0.tool_calls.0.function.name"),
        (
            {"messages": [{"role": "assistant", "content": [{"type": "tool_use", "input": {}}]}]},
            "messages.0.content.0.name",
        ),
    ],
)
def test_wrong_field_is_named_without_its_value(fields, path):
    with pytest.raises(ValidationError) as caught:
        trace_of({"messages": HELLO, **fields})
    assert caught.value.issues[0].path == path
    assert "secret" not in str(caught.value)


KEYS = st.sampled_from(
    [
        "content",
        "tool_calls",
        "function_call",
        "function",
        "name",
        "arguments",
        "id",
        "tool_call_id",
        "type",
        "text",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "text", "custom", "{}", "Error:"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(["user", "assistant", "tool"]), st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_message_is_refused_or_round_trips(role, fields):
    try:
        trace = trace_of({"messages": [calling(("text", "x")), {"role": role, **fields}]})
    except ValidationError as error:
        assert error.issues[0].path.startswith("messages.1.")
    else:
        assert load_unit(trace.to_json()) == trace


@pytest.mark.slow
@pytest.mark.parametrize("name", ["star", "workbench", "retail", "airline"])
def test_real_runs_keep_every_call_and_result(name):
    with gzip.open(recorded(f"runs/{name}.jsonl.gz")) as lines:
        for log in map(json.loads, islice(lines, 0, 1000, 5)):
            steps = trace_of(log).steps
            called = [call["function"]["name"] for m in log["messages"] for call in m.get("tool_calls", [])]
            assert [step.tool.name for step in steps if step.type == "tool_call"] == called
            assert len({step.x_result_of for step in steps} - {None}) == len(called)
