"""Inputs that are easy to read wrongly without anybody noticing."""

import json
import os

import pytest

from kp_node.admin.status import node_status
from kp_node.ingest.loading import Counts, ingest
from kp_node.intake.chat import steps_of, trace_of
from kp_node.intake.failures import looks_failed
from kp_node.intake.otlp.run import SpanRun
from kp_node.intake.otlp.span import span_of
from kp_node.intake.otlp.wire import RawSpan
from kp_proto.errors import ValidationError
from kp_runtime import inputs
from tests.builders import write_lines
from tests.node.intake.conversations import MESSAGES
from tests.node.intake.traces import calls_of, failures_of, stored
from tests.programs import node

CHAT = MESSAGES["OpenAI"]


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ('{"content": [], "isError": true}', True),
        ('{"content": [{"type": "text", "text": "No error"}], "isError": false}', False),
        ('{"order": 41, "error": "no such order"}', True),
        ('{"result": {"error": {"code": 4}}}', True),
        ('{"order": 41, "error": null}', False),
        ('{"jobs": [{"error": "timeout"}]}', False),
        ("{'error': 'no such order'}", True),
        ('{"success": false, "message": "No"}', True),
        ('{"output": "", "metadata": {"exit_code": 2}}', True),
        ('{"exit_code": 0, "error": "warning: old"}', False),
        ("Exit code 127\nsh: tset", True),
        ("Chunk ID: 1\nWall time: 1 seconds\nProcess exited with code 1\nOutput:\n", True),
        ("Exit code: 0\nOutput:\nExit code: 1", False),
        ("Command: ls\nOutput: no\nExit Code: 2\nSignal: (none)", True),
        ("The manual says that exit code 2 means misuse.", False),
        ('{"error": "This tool call requires confirmation, please approve or reject."}', False),
    ],
)
def test_what_a_result_states(result, failed):
    assert looks_failed(result) is failed


def test_a_nameless_remnant_is_left_out_and_an_unknown_call_is_refused():
    remnants = [{"id": "", "function": {"name": "", "arguments": ""}}, {"function": {"arguments": "}"}}]
    streamed = CHAT[1] | {"tool_calls": CHAT[1]["tool_calls"] + remnants}
    assert steps_of([CHAT[0], streamed, *CHAT[2:]]) == steps_of(CHAT)
    with pytest.raises(ValidationError, match="'toolRun' is a kind of call"):
        steps_of([{"role": "assistant", "content": [{"type": "toolRun", "name": "refund"}]}])


@pytest.mark.slow
def test_a_log_keeps_its_id_whatever_else_is_read_from_it(home, tmp_path):
    plain = {"id": "7", "messages": CHAT}
    assert (
        trace_of(plain).id == "kp:trace:fc54aae5-4967-4e5d-8dac-c7e5d2e166c4"
    )  # as the first release gave it
    tools = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
    usage = {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 2}
    fuller = plain | {"sessionId": "s1", "status": "failure", "tools": tools, "usage": usage, "user": 12}
    for log in (plain, fuller):
        assert ingest(home, [write_lines(tmp_path / "log", [log])], None, print) == Counts(stored=1)
    (trace,) = stored(home)
    assert (trace.x_conversation_id, trace.metadata.success, trace.x_subject_id) == ("s1", False, "12")
    assert (trace.x_token_usage.input_tokens, trace.x_token_usage.cached_tokens) == (95, 90)
    assert [(tool.name, tool.parameters) for tool in trace.x_tool_definitions] == [
        ("refund", {"type": "object"})
    ]


def test_pydantic_ai_names_its_conversation_and_marks_a_retry_by_outcome():
    ask, reply, results, *rest = MESSAGES["Pydantic AI"]
    failed, fine = results["parts"]
    retried = results | {"parts": [failed | {"part_kind": "tool-return", "outcome": "retried"}, fine]}
    trace = trace_of({"messages": [ask | {"conversation_id": "s1"}, reply, retried, *rest]})
    assert (trace.x_conversation_id, failures_of(trace)) == ("s1", [0])


def span(id_, parent, start, end, attributes, service="agent", events=()):
    ids = bytes([1] * 16), bytes([id_] * 8), bytes([parent] * 8)
    return RawSpan(*ids, "name", start, end, False, "", attributes, list(events), {"service.name": service})


def trace_from(*spans):
    return SpanRun(span_of(raw, None) for raw in spans).trace("kp:trace:1", "c", None)


def tool(name, **more):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **more}


def chat(history, reply, **more):
    messages = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])}
    return {"gen_ai.operation.name": "chat", **messages, **more}


def test_parallel_calls_of_one_mcp_tool_are_each_stored_once():
    served = tool("find", **{"mcp.method.name": "tools/call"})
    trace = trace_from(
        span(1, 8, 10, 90, tool("shop_find")),
        span(2, 9, 11, 80, tool("shop_find")),
        span(3, 6, 20, 30, served, "server"),
        span(4, 7, 21, 31, served | {"error.type": "tool_error"}, "server"),
    )
    assert (calls_of(trace), failures_of(trace)) == (["shop_find"] * 2, [1])


def test_two_instrumentors_give_one_set_of_calls_and_one_count_of_tokens():
    bare = CHAT[1] | {"tool_calls": [call | {"id": None} for call in CHAT[1]["tool_calls"]]}
    usage = {"gen_ai.usage.input_tokens": 9, "gen_ai.tool.definitions": '[{"name": "refund"}]'}
    trace = trace_from(
        span(1, 8, 1, 9, chat(CHAT[:1], bare, **usage)), span(2, 9, 2, 8, chat(CHAT[:1], CHAT[1], **usage))
    )
    assert (calls_of(trace), trace.x_call_ids) == (["find_order", "find_customer"], ["c1", "c2"])
    assert (trace.x_token_usage.input_tokens, [each.name for each in trace.x_tool_definitions]) == (
        9,
        ["refund"],
    )


def test_results_with_no_id_or_name_go_by_order():
    history = [*CHAT[:2], *({"role": "tool", "content": text} for text in "ab")]
    steps = trace_from(span(1, 9, 1, 2, chat(history, CHAT[-1]))).steps
    assert [(step.x_result_of, step.content) for step in steps[3:5]] == [(1, "a"), (2, "b")]


def test_a_second_turn_keeps_the_words_of_the_first_but_not_its_calls():
    history = [*CHAT, {"role": "user", "content": "Again"}]
    trace = trace_from(span(1, 9, 1, 2, chat(history, CHAT[4])), span(2, 9, 3, 4, tool("refund")))
    assert (calls_of(trace), trace.task.objective) == (["refund"], "Again")
    assert trace.steps[0].content == CHAT[0]["content"]


@pytest.mark.parametrize(("thrown", "failures"), [("langgraph.errors.GraphInterrupt", []), ("KeyError", [0])])
def test_a_pause_is_no_failure(thrown, failures):
    raw = span(1, 9, 1, 2, tool("ask"), events=[("exception", {"exception.type": thrown})])
    assert failures_of(trace_from(raw._replace(failed=True))) == failures


@pytest.mark.parametrize(
    "attributes",
    [
        {"ai.telemetry.metadata.sessionId": "s1"},
        {"gcp.vertex.agent.session_id": "s1"},
        {"langfuse.session.id": "s1"},
        {"langsmith.metadata.thread_id": "s1", "langsmith.trace.session_id": "a project"},
        {"mlflow.spanType": '"AGENT"', "session.id": '"s1"'},
        {"metadata": '{"thread_id": "s1"}'},
    ],
)
def test_each_vendors_session_names_the_conversation(attributes):
    assert span_of(span(1, 0, 1, 2, attributes), None).conversation == "s1"


@pytest.mark.slow
def test_what_is_of_no_known_format_is_counted_and_named(home, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    (logs / "other.json").write_text('{"events": []}')
    faults = []
    assert ingest(home, [logs], None, faults.append) == Counts(rejected=1)
    unknown = {
        "trace_id": "a",
        "span_id": "b",
        "name": "acme.step for Ann",
        "start_time": 1,
        "attributes": {"acme.x": 1},
    }
    assert ingest(home, [write_lines(tmp_path / "spans", [unknown])], None, faults.append) == Counts(
        rejected=1
    )
    assert "nothing of a known format" in faults[0].message and "none holds" in faults[1].message
    assert node_status(home)["unknown_formats"] == {
        "files": [str(logs / "other.json")],
        "spans": {"acme.step": 1},
    }


@pytest.fixture
def links(home, tmp_path):
    (folder := tmp_path / "links").mkdir()
    (folder / "SKILL.md").symlink_to(home.path / "node.db")
    os.link(home.path / "node.db", folder / "hard.md")
    os.link(next((home.path / "keys").iterdir()), folder / "key.json")
    return folder


@pytest.mark.slow
def test_no_path_opens_a_file_of_the_home(home, links, monkeypatch):
    monkeypatch.setattr(inputs, "_home", home.path)
    for path in (*links.iterdir(), home.path / "node.db-wal", home.path / "keys" / ".." / "node.toml"):
        with pytest.raises(PermissionError, match="the node's own files"):
            inputs.open_input(path)
    for number, folder in enumerate((home.path, links)):
        write_lines(folder / "runs.jsonl", [{"id": number, "messages": CHAT}])
    assert ingest(home, [home.path, links], None, print) == Counts(stored=2)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["ingest", "skills add", "sop import"])
def test_no_command_opens_a_file_of_the_home(home, links, command):
    for name in ("SKILL.md", "hard.md"):
        assert "the node's own files" in node(home.path, *command.split(), links / name, status=1).stderr
