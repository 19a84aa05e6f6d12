"""Advice from a daemon that keeps its models in memory."""

import json

import pytest

from kp_node.store import models
from kp_proto.advisor import Shape
from kp_proto.wire.membership_pb2 import Model
from tests.builders import TOOLS, chat_log, install, store, write_lines
from tests.programs import node, wait_until

pytestmark = pytest.mark.slow

MESSAGES = [{"role": "user", "content": "I want a refund"}]


def ask(client, skill, **more):
    return client.post("/v1/advise", json={"skill": skill, "messages": MESSAGES} | more)


def tools(answer):
    return [tool["name"] for tool in answer.raise_for_status().json()["tools"]]


def send(client, skill, tool, count=1):
    logs = [chat_log(f"{skill}-{tool}-{number}", tools=[tool]) for number in range(count)]
    return client.post(f"/v1/knowledge/batch?skill={skill}", json={"units": logs}).json()["results"]


def test_the_first_question_does_not_wait_and_then_the_api_advises_as_the_command_does(shared_node, tmp_path):
    store(shared_node.home, *(chat_log(number) for number in range(10)), skill="support")
    client = shared_node.client(skill="support")
    untrained = ask(client, None).json()
    assert sorted(untrained["shortlist"]) == sorted(TOOLS)
    wait_until(lambda: ask(client, None).json() != untrained)
    answer = ask(client, None)
    questions = write_lines(tmp_path / "questions.jsonl", [{"messages": MESSAGES}])
    printed = node(shared_node.home.path, "advise", questions, "--skill", "support").stdout
    assert answer.json() == json.loads(printed)
    assert tools(answer)[0] == "lookup"
    steps = [{"step_id": 0, "type": "observation", "content": "I want a refund", "x_role": "user"}]
    assert ask(shared_node.client(), "support", messages=None, steps=steps).json() == answer.json()


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"skill": "unknown"}, 404),
        ({"skill": None}, 400),
        ({"steps": []}, 400),
        ({"messages": [7]}, 400),
        ({"model": "best"}, 400),
        ({"model": "shared"}, 404),
    ],
)
def test_a_question_that_cannot_be_answered(shared_node, changes, status):
    assert ask(shared_node.client(), **{"skill": "support"} | changes).status_code == status


def test_new_traces_are_learned_and_forgotten_ones_never_used_again(running):
    install(running.home, "open", tools=[])
    client = running.client()
    send(client, "open", "first_tool")
    assert tools(ask(client, "open")) == ["first_tool"]
    [second] = send(client, "open", "second_tool")
    wait_until(lambda: "second_tool" in tools(ask(client, "open")))
    node(running.home.path, "forget", second["id"])
    assert tools(ask(client, "open")) == ["first_tool"]
    (running.home.path / "node.toml").write_text('[privacy]\nvisibility = "private"\n')
    assert ask(running.client("bob"), "open").status_code == 404


def test_a_new_shared_model_answers_the_next_question(shared_node):
    home, client = shared_node.home, shared_node.client()
    for version in (1, 2):
        shape = Shape(TOOLS[: version + 1], home.encoder_id)
        weights = shape.encode(shape.initial())
        model = Model(
            name="joint", version=version, tools=shape.tools, encoder=shape.encoder, weights=weights
        )
        models.save_shared(home.db, model)
        assert set(tools(ask(client, "joint"))) == set(shape.tools)
