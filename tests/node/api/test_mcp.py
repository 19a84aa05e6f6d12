"""The official MCP client against a running node."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.builders import chat_log, install
from tests.programs import command_of, node, wait_until

pytestmark = pytest.mark.slow


@asynccontextmanager
async def connect(running, transport, key):
    if transport == "stdio":
        program, *arguments = command_of("kp-node", "/no/such/home", "mcp")
        environment = {"KP_NODE_URL": running.url, "KP_API_KEY": key}
        async with Client(StdioServerParameters(command=program, args=arguments, env=environment)) as client:
            yield client
        return
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{running.url}/mcp", http_client=http), mode=transport) as client,
    ):
        yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


@pytest.mark.parametrize("transport", ["auto", "legacy", "stdio"])
def test_record_search_and_advise(shared_node, transport):
    install(shared_node.home, transport)
    key = shared_node.key(f"agent-{transport}", transport)
    messages = chat_log(1, f"Refund my {transport} order")["messages"]
    hidden = chat_log(2, f"Refund my other {transport} order", visibility="private")
    shared_node.client("bob").post(f"/v1/knowledge?skill={transport}", json=hidden).raise_for_status()

    asker = shared_node.client(skill=transport)

    def has_learned():
        answer = asker.post("/v1/advise", json={"messages": messages[:1]}).json()
        return answer["tools"][0]["name"] == "lookup"

    async def session():
        async with connect(shared_node, transport, key) as client:
            assert {tool.name for tool in (await client.list_tools()).tools} == {
                "advise",
                "search",
                "record_trace",
            }
            stored = await call(client, "record_trace", messages=messages, success=True)
            assert 0 < stored["quality_score"] < 1
            [found] = (await call(client, "search", query="refund", skill=transport))["units"]
            assert (found["id"], found["metadata"]["agent_id"]) == (
                stored["id"],
                f"kp:agent:agent-{transport}",
            )
            assert found["metadata"]["privacy_level"] == "federated"
            wait_until(has_learned)
            assert (await call(client, "advise", messages=messages[:1]))["tools"][0]["name"] == "lookup"
            await call(client, "advise", conversation_id="talk", new_messages=messages[:1])
            advice = await call(client, "advise", conversation_id="talk", new_messages=messages[1:3], limit=1)
            whole = await call(client, "advise", messages=messages[:3], limit=1, coverage=1)
            assert advice.keys() == whole.keys() >= {"shortlist", "reply_probability"}
            assert len(advice["tools"]) == 1 and set(advice["shortlist"]) <= set(whole["shortlist"])
            assert (await call(client, "advise", conversation_id="talk", limit=1))["tools"] == whole["tools"]
            assert "NOT_FOUND" in await refusal(client, "advise", messages=[], skill="unknown")
            for tool, arguments in (
                ("advise", {"skill": "SECRET"}),
                ("record_trace", {"messages": [{"content": "SECRET"}]}),
            ):
                message = await refusal(client, tool, **arguments)
                assert "messages" in message and "SECRET" not in message

    asyncio.run(session())
    assert "SECRET" not in shared_node.log()


def test_stdio_says_what_it_lacks(tmp_path):
    assert "KP_API_KEY" in node(tmp_path, "mcp", status=1, env={}).stderr
