import json

import pytest

from kp_node.intake.files import unit_of
from kp_node.skills.drafting import draft_tools
from kp_proto.tools import Tool
from kp_proto.units import parse_unit
from tests.builders import chat_log, kp_trace, write_lines
from tests.programs import node, node_json


def drafted(*logs):
    return draft_tools(map(unit_of, logs))


@pytest.mark.parametrize(
    "answer",
    [
        "magic is not a valid tool, try one of [lookup]",
        "Error: Unknown tool name: 'magic'",
        "<tool_use_error>Error: No such tool available: magic</tool_use_error>",
        "Tool 'magic' not found",
    ],
)
def test_a_name_that_the_agent_refused_is_made_up_however_often_it_was_called(answer):
    refused = [chat_log(f"m{n}", tools=["magic"], result=answer) for n in range(40)]
    draft = drafted(chat_log("rare", tools=["lookup"], result="Error: order not found"), *refused)
    assert ([tool.name for tool in draft.tools], draft.made_up) == (["lookup"], ["magic"])


def test_definitions_in_the_logs_are_kept_and_an_unoffered_tool_must_have_worked():
    offered = [{"name": "refund", "description": "Refund an order"}]
    draft = draft_tools([parse_unit(kp_trace(x_tool_definitions=offered))])
    assert (draft.tools, draft.made_up) == ([Tool("refund", "Refund an order")], ["lookup"])


def test_arguments_are_inferred_without_their_values_or_rare_keys():
    logs = [chat_log(str(number), tools=["lookup"]) for number in range(20)]
    for number, log in enumerate(logs):
        arguments = {"order": 4711, f"kim_{number}": 1} | ({"note": "secret"} if number % 2 else {})
        log["messages"][1]["tool_calls"][0]["function"]["arguments"] = json.dumps(arguments)
    properties = {"order": {"type": "number"}, "note": {"type": "string"}}
    assert drafted(*logs).tools == [
        Tool("lookup", "", {"type": "object", "properties": properties, "required": ["order"]})
    ]


@pytest.mark.slow
def test_a_draft_installs_as_a_private_skill_and_replaces_no_file(home, tmp_path):
    logs = write_lines(tmp_path / "support.jsonl", [chat_log("1")])
    assert node_json(home.path, "skills", "draft", logs, cwd=tmp_path)["folder"] == "support"
    [skill] = node_json(home.path, "skills", "add", tmp_path / "support")
    assert (skill["name"], skill["privacy_level"], skill["units"]) == ("support", "private", {})
    shown = json.loads(node(home.path, "tools", "show", "support").stdout)
    assert [tool["name"] for tool in shown] == ["lookup", "refund"]
    again = node(home.path, "skills", "draft", logs, "--out", tmp_path / "support", status=1)
    assert "already exists" in again.stderr
