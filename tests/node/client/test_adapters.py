"""Each adapter in its real framework, against a real node."""

import socket
from itertools import pairwise

import pytest
from pydantic import BaseModel

from kp_node.client import Client, adapter, conversation, open_conversations
from kp_node.client.finding import FIND_TOOLS, matches
from tests.builders import chat_log, install, store
from tests.node.client.frameworks import FRAMEWORKS, LangChain, OpenAIChat, PydanticAI
from tests.programs import wait_until

pytestmark = pytest.mark.slow

WORK = {
    "I want a refund": ("lookup_order", "refund_order"),
    "Book me a flight": ("search_flights", "book_flight"),
    "What is the weather": ("get_weather",),
    "Play some music": ("find_song", "play_song"),
    "Reset my password": ("verify_user", "reset_password"),
    "Cancel my hotel": ("find_hotel", "cancel_hotel"),
}
TOOLS = {name: name.replace("_", " ") for names in WORK.values() for name in names}
REFUND = ("I want a refund", ("lookup_order", {}), ("refund_order", {}), "Refunded.")
WEATHER = ("What is the weather", ("get_weather", {}), "Sunny.")


@pytest.fixture(scope="module")
def trained(node):
    install(node.home, "desk", tools=list(TOOLS))
    logs = (
        chat_log(f"{text}-{number}", text, tools, f"{tools[0]} done")
        for number in range(150)
        for text, tools in WORK.items()
    )
    store(node.home, *logs, skill="desk")
    question = {"skill": "desk", "messages": [{"role": "user", "content": REFUND[0]}], "coverage": 0.9}
    asker = node.client("warming")
    wait_until(lambda: asker.post("/v1/advise", json=question).json().get("shortlist") == ["lookup_order"])


@pytest.fixture(autouse=True)
def _nothing_open():
    yield
    open_conversations._open.clear()
    adapter._resting_until.clear()


@pytest.fixture
def new_agent(trained, client):
    return lambda framework, tools=TOOLS, **options: framework(
        tools, "desk", coverage=0.9, timeout=60, **options
    )


@pytest.fixture
def traces(node, agent, client):
    """This agent's traces as the API shows them, with the privacy that they have."""

    def traces():
        assert client.flush(60)
        return node.client(agent).get(f"/v1/export/{agent}").json()["data"]["knowledge_units"]

    return traces


def calls_in(trace):
    return [step["tool"]["name"] for step in trace["steps"] if step["type"] == "tool_call"]


@pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed or async"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_conversation_is_trimmed_and_captured(new_agent, traces, framework, streams):
    agent = new_agent(framework, streams=streams)
    assert (agent.say(*REFUND), agent.say(*WEATHER)) == ("Refunded.", "Sunny.")

    assert agent.shown[:2] == [[FIND_TOOLS, "lookup_order"], [FIND_TOOLS, "lookup_order", "refund_order"]]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(agent.shown))
    assert agent.ran == ["lookup_order", "refund_order", "get_weather"]
    first, second = traces()
    assert (calls_in(first), calls_in(second)) == (["lookup_order", "refund_order"], ["get_weather"])
    assert (second["task"]["objective"], second["outcome"]["result_summary"]) == (WEATHER[0], "Sunny.")
    assert first["x_conversation_id"] == second["x_conversation_id"]
    assert {trace["metadata"]["privacy_level"] for trace in (first, second)} == {"federated"}
    advice = first["x_advice_given"]
    assert [each["after_steps"] for each in advice] == [1, 3, 5]
    assert [each["offered"] for each in advice] == [shown[1:] for shown in agent.shown[:3]]
    assert (advice[0]["shortlist"], advice[0]["tool_count"]) == (["lookup_order"], len(TOOLS))
    if not (framework is PydanticAI and streams):  # its streaming test model makes up its own counts
        usage = {"input_tokens": 300, "output_tokens": 21, "cached_tokens": 120, "model_calls": 3}
        assert first["x_token_usage"] == usage


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_every_tool_stays_reachable(new_agent, traces, framework):
    agent = new_agent(framework, TOOLS | {"brand_new": "the node has never seen it"})
    searches = [(FIND_TOOLS, {"query": query}) for query in ("passwords", "refund")]
    with conversation("ticket-1", subject_id="customer-9"):
        agent.say(REFUND[0], *searches, ("reset_password", {}), "Done.")

    assert agent.shown[0] == [FIND_TOOLS, "lookup_order", "brand_new"]
    assert agent.shown[1] == [*agent.shown[0], "reset_password"]
    assert set(agent.shown[2]) >= set(agent.tools)
    [trace] = traces()
    assert [step["type"] for step in trace["steps"]] == ["observation", "tool_call", "observation", "thought"]
    assert (trace["x_conversation_id"], trace["x_subject_id"]) == ("ticket-1", "customer-9")
    assert trace["x_token_usage"]["model_calls"] == 4


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_hidden_tool_that_is_called_by_name_still_runs(new_agent, framework):
    agent = new_agent(framework)
    agent.say(REFUND[0], ("play_song", {}), "Playing.")
    assert agent.ran == ["play_song"]
    assert "play_song" not in agent.shown[0] and "play_song" in agent.shown[1]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_shortlist_of_every_tool_changes_nothing(trained, client, framework):
    agent = framework(TOOLS, "desk", coverage=1, timeout=60)
    agent.say(*REFUND)
    assert agent.shown == [list(TOOLS)] * 3


@pytest.mark.parametrize("listens", [False, True], ids=["down", "silent"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_without_the_node_the_model_has_every_tool(framework, listens, caplog):
    with socket.socket() as node:
        node.bind(("127.0.0.1", 0))
        if listens:
            node.listen()
        client = Client(f"http://127.0.0.1:{node.getsockname()[1]}")
        agent = framework(TOOLS, "desk", client=client, timeout=0.05, capture=False)
        assert agent.say(*REFUND) == "Refunded."
    assert agent.shown == [list(TOOLS)] * 3
    assert caplog.text.count("shown every tool") == 1


def test_another_process_goes_on_with_the_same_list_and_repeats_no_step(new_agent, traces):
    agent = new_agent(OpenAIChat)
    with conversation("ticket-2"):
        agent.say(*REFUND)
        open_conversations._open.clear()
        agent.say(*WEATHER)
    before, after = ([name for name in shown if name != FIND_TOOLS] for shown in agent.shown[2:4])
    assert after[: len(before)] == before
    assert list(map(calls_in, traces())) == [["lookup_order", "refund_order"], ["get_weather"]]


def test_a_conversation_that_began_elsewhere_with_no_id_gets_no_second_budget(new_agent, traces):
    agent = new_agent(LangChain)
    agent.say(*REFUND)
    open_conversations._open.clear()
    agent.say(*WEATHER)
    assert [trace["metadata"]["privacy_level"] for trace in traces()] == ["federated", "private"]


def test_customers_who_say_the_same_stay_apart(new_agent, traces):
    agents = [new_agent(OpenAIChat), new_agent(OpenAIChat)]
    for turn in (("Hello", "How can I help?"), WEATHER):
        for agent in agents:
            agent.say(*turn)
    ids = [trace["x_conversation_id"] for trace in traces()]
    assert sorted(map(ids.count, ids)) == [2, 2, 2, 2]


@pytest.mark.parametrize("framework", [PydanticAI, LangChain])
def test_a_run_that_breaks_off_is_captured_and_its_error_passes(new_agent, traces, framework):
    with pytest.raises(ZeroDivisionError):
        new_agent(framework).say(*REFUND[:2], ZeroDivisionError())
    [trace] = traces()
    assert (calls_in(trace), trace["steps"][-1]["content"]) == (["lookup_order"], "lookup_order done")
    assert trace["metadata"]["success"] is (framework is not PydanticAI)  # only it says that a run has failed


class Verdict(BaseModel):
    refunded: bool


@pytest.mark.parametrize(("framework", "name"), [(PydanticAI, "final_result"), (LangChain, "Verdict")])
def test_a_structured_answer_is_no_tool_call(new_agent, traces, framework, name):
    agent = new_agent(framework, answer_type=Verdict)
    for _ in range(2):
        agent.say(*REFUND[:3], (name, {"refunded": True}))
    first, second = traces()
    assert calls_in(first) == calls_in(second) == ["lookup_order", "refund_order"]
    assert "refunded" in first["outcome"]["result_summary"] and len(second["steps"]) == len(first["steps"])
    assert first["x_conversation_id"] == second["x_conversation_id"]


def test_a_search_finds_by_rare_words_and_else_finds_everything():
    tools = {"getUserBookings": "Get a list", "get_weather": "Get the forecast", "send_mail": "Write"}
    assert matches("get my booking", tools) == ["getUserBookings", "get_weather"]
    assert matches("天気", tools) == matches("", tools) == list(tools)
