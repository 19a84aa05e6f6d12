import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kp_node.client import current_run, tool
from kp_node.client.snapshot import snapshot
from kp_proto.limits import MAX_RUN_EVENTS


@tool
def echo(value):
    if isinstance(value, Exception):
        raise value
    return value


def calls(trace):
    return [(step["input"], step["x_group"]) for step in trace["steps"] if "tool" in step]


@pytest.mark.slow
def test_a_failure_and_its_recovery(client, traces):
    problem = KeyError("order")

    @client.capture("support", conversation_id=17)
    def agent(question):
        with pytest.raises(KeyError):
            echo(problem)
        echo({"found": True})
        raise problem

    with pytest.raises(KeyError) as raised:
        agent("Refund")
    assert raised.value is problem
    (trace,) = traces()
    assert [(step["type"], step.get("content"), step.get("x_failed")) for step in trace["steps"]] == [
        ("observation", "Refund", None),
        ("tool_call", None, True),
        ("observation", "KeyError: 'order'", True),
        ("error_recovery", None, None),
        ("tool_call", None, None),
        ("observation", '{"found":true}', None),
    ]
    assert (trace["steps"][5]["x_result_of"], "latency_ms" in trace["steps"][4]) == (4, True)
    assert (trace["metadata"]["success"], trace["metadata"]["task_domain"]) == (False, "retail")
    assert trace["x_conversation_id"] == "17"


@pytest.mark.parametrize(
    ("asked", "level"), [(None, "federated"), ("Private", "private"), ("typo", "private")]
)
def test_a_run_takes_its_skills_privacy_unless_it_asks(node, client, traces, asked, level):
    with client.capture("support", privacy_level=asked) as run:
        run.user("Hello")
    assert traces()[0]["metadata"]["x_outcome_unknown"]
    assert node.home.db.value("SELECT privacy_level FROM units WHERE id = ?", (run.id,)) == level


def test_threads_that_overlap_share_a_group_and_a_strangers_call_stays_out(client, traces, caplog):
    barrier = threading.Barrier(2, timeout=30)

    @tool
    def meet(side):
        barrier.wait()
        echo("a tool's own business")

    with client.capture("support") as run, ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(1) as other:
        list(pool.map(tool(meet, run=run), [1, 1]))
        other.submit(echo, "of another request").result()
        echo(2)
    assert calls(traces()[0]) == [({"side": 1}, 0), ({"side": 1}, 0), ({"value": 2}, 1)]
    assert "echo ran beside a capture" in caplog.text


def test_concurrent_runs_keep_their_own_tasks(client, traces):
    @tool
    async def fetch(who):
        await asyncio.sleep(0)

    @client.capture("support")
    async def agent(who):
        await asyncio.gather(fetch(who), fetch(who))
        return who

    async def both():
        return await asyncio.gather(agent("a"), agent("b"))

    assert asyncio.run(both()) == ["a", "b"]
    assert [calls(trace) for trace in traces()] == [[({"who": who}, 0)] * 2 for who in "ab"]


def test_generators_are_one_run_without_their_consumers_calls(client, traces):
    @client.capture("support")
    def stream():
        yield echo((yield echo(1)))

    @client.capture("support")
    async def stream_async():
        yield echo(3)

    async def consume():
        return [echo(item) async for item in stream_async()]

    items = stream()
    assert (echo(next(items)), items.send(2), items.close(), asyncio.run(consume())) == (1, 2, None, [3])
    assert [calls(trace) for trace in traces()] == [
        [({"value": 1}, 0), ({"value": 2}, 1)],
        [({"value": 3}, 0)],
    ]
    assert all(trace["metadata"]["success"] for trace in traces())


def test_awkward_values_pass_through_and_are_stored(client, traces):
    @dataclass
    class Login:
        user: str
        password: str = field(repr=False)

    class Broken(dict):
        def items(self):
            raise RuntimeError

    cycle, changing, lazy = [], [1], iter([1])
    cycle.append(cycle)
    values = [
        cycle,
        changing,
        lazy,
        Login("u", "p"),
        Broken(),
        float("nan"),
        10**9000,
        "\0\ud800",
        {(1,): b""},
    ]
    with client.capture("support"):
        assert all(echo(value) is value for value in [*values, "x" * 10**7, [[]] * 10**6])
        changing.append(2)
    *small, text, items = (arguments["value"] for arguments, _ in calls(traces()[0]))
    assert small == [
        ["…"],
        [1],
        "<list_iterator>",
        {"user": "u"},
        "<Broken>",
        "nan",
        "<int>",
        "\ufffd\ufffd",
        {"[1]": "<bytes>"},
    ]
    assert (len(text) < 70_000, len(items) < 3000, next(lazy)) == (True, True, 1)


@pytest.mark.slow
def test_an_endless_run_is_still_accepted(client, traces):
    with client.capture("support") as run:
        for _ in range(MAX_RUN_EVENTS + 10):
            run.tool_call("lookup", {"text": "😀" * 1000}, "😀" * 1000, failed=True)
    assert len(calls(traces()[0])) == MAX_RUN_EVENTS


def test_outside_a_capture_nothing_is_recorded(client, traces):
    current_run().user("Hello")
    assert (echo(1), current_run().advise()["tools"], traces()) == (1, [], [])


@pytest.mark.slow
@given(
    st.recursive(
        st.floats() | st.text() | st.binary() | st.dates(),
        lambda x: st.lists(x) | st.dictionaries(st.integers(), x),
    )
)
def test_any_snapshot_is_short_json(value):
    assert len(json.dumps(snapshot(value, 200)[0], allow_nan=False, ensure_ascii=False)) < 1500
