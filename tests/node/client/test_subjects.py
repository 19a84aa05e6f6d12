"""A subject's id reaches the store by each of the daemon's doors."""

import asyncio

import pytest

from tests.builders import chat_log, kp_trace
from tests.node.api.test_mcp import call, connect
from tests.node.gateway import agent_spans, dialogue
from tests.node.otlp.sending import body_of
from tests.programs import node_json, wait_until

pytestmark = pytest.mark.slow


def test_forgetting_a_subject_reaches_what_came_by_every_door(node, agent, client, traces):
    with client.capture("support", subject_id="jane") as run:
        run.user("Hello")
    http = node.client(agent, "support")
    records = [chat_log("a", metadata={"subject_id": "jane"}), kp_trace(agent, x_subject_id="jane")]
    http.post("/v1/knowledge/batch", json={"units": [*records, chat_log("b", "Other")]}).raise_for_status()
    spans = body_of(*agent_spans(1, dialogue("c")), resource={"kp.subject": "jane"})
    http.post(
        "/v1/traces", content=spans, headers={"Content-Type": "application/x-protobuf"}
    ).raise_for_status()

    async def record():
        async with connect(node, "stdio", node.key(agent, "support")) as mcp:
            await call(mcp, "record_trace", messages=dialogue("d"), subject_id="jane")

    asyncio.run(record())
    wait_until(lambda: len(traces()) == 6)
    assert node_json(node.home.path, "forget", "--subject", "jane")["erased"] == 5
    assert [trace["x_conversation_id"] for trace in traces()] == ["b"]
