"""Advice on a conversation that the node holds is the advice on its whole history."""

import random

import pytest

from kp_node.client import Client
from tests.builders import TOOLS, chat_log, store
from tests.programs import node, wait_until

pytestmark = pytest.mark.slow

REQUESTS = {"I want a refund": ("lookup", "refund"), "Get me a manager": ("escalate",)}


@pytest.fixture(scope="module")
def asker(shared_node):
    logs = (
        chat_log(f"{text}{number}", text, tools) for number in range(40) for text, tools in REQUESTS.items()
    )
    store(shared_node.home, *logs, skill="support")
    client = shared_node.client(skill="support")

    def has_learned():
        tools = client.post("/v1/advise", json={"messages": []}).json().get("tools")
        return tools and len({tool["probability"] for tool in tools}) > 1

    wait_until(has_learned)
    return client


def conversation(seed, turns=6):
    chance = random.Random(seed)
    logs = (
        chat_log(0, chance.choice(list(REQUESTS)), chance.choices(TOOLS, k=chance.randrange(4)), result)
        for result in chance.choices(["done", "Error: no such order"], k=turns)
    )
    return [message for log in logs for message in log["messages"]]


def ask(client, **question):
    return client.post("/v1/advise", json=question).raise_for_status().json()


def chances(answer):
    return pytest.approx({tool["name"]: tool["probability"] for tool in answer["tools"]}, abs=1e-6)


def afresh(client, messages):
    return chances(ask(client, messages=messages, conversation_id=f"once-{random.random()}")).expected


@pytest.mark.parametrize("seed", range(4))
def test_every_way_of_sending_a_history_gives_the_same_advice(asker, seed):
    messages, chance, cursor, sent = conversation(seed, 10), random.Random(seed), None, 0
    while sent < len(messages):
        new = messages[sent : sent + chance.randint(1, 5)]
        whole = messages[: (sent := sent + len(new))]
        by_cursor = ask(asker, conversation_id=f"cursor-{seed}", messages=new, cursor=cursor)
        cursor, expected = by_cursor["cursor"], afresh(asker, whole)
        assert chances(by_cursor) == expected
        assert chances(ask(asker, conversation_id=f"append-{seed}", messages=new, append=True)) == expected
        assert chances(ask(asker, conversation_id=f"whole-{seed}", messages=whole)) == expected
        assert chances(ask(asker, messages=whole)) == expected
    edited = [*messages[:-1], {"role": "user", "content": "Get me a manager, now"}]
    assert chances(ask(asker, conversation_id=f"whole-{seed}", messages=edited)) == afresh(asker, edited)


def test_a_refused_question_changes_nothing(asker, shared_node):
    messages = conversation(7)
    first = ask(asker, conversation_id="kept", messages=messages)
    for changes, status, place in (
        ({"messages": messages[:1], "cursor": "stale"}, 409, "cursor"),
        ({"messages": [messages[0], 7], "append": True}, 400, "messages.1"),
        ({"messages": [*messages, 7]}, 400, f"messages.{len(messages)}"),
        ({"steps": [{"step_id": 0}]}, 400, "steps.0.type"),
    ):
        answer = asker.post("/v1/advise", json={"conversation_id": "kept"} | changes)
        assert answer.status_code == status and place in answer.json()["error"]
    assert ask(asker, conversation_id="kept", cursor=first["cursor"])["tools"] == first["tools"]
    other = shared_node.client("bob", "support")
    assert other.post("/v1/advise", json={"conversation_id": "kept"}).status_code == 404


def test_the_offer_only_grows_and_holds_what_the_advisor_does_not_know(asker):
    messages, tools = chat_log(0)["messages"], ["escalate", "unheard_of", "refund", "lookup"]
    question = {"conversation_id": "offer", "coverage": 0.5, "limit": 0}
    first = ask(asker, **question, messages=messages[:1], tools=tools)
    second = ask(asker, **question, messages=messages[1:3], cursor=first["cursor"])
    assert (first["offer"], first["tools"]) == (["unheard_of", "lookup"], [])
    assert second["offer"] == ["unheard_of", "lookup", "refund"]


def test_the_client_sends_only_what_is_new_and_starts_again_when_it_must(asker, shared_node, monkeypatch):
    client, messages, sizes = Client(shared_node.url, shared_node.key(), timeout=60), conversation(3), []
    request = client._connection.request

    def counted(*arguments, body, **options):
        sizes.append(len(body["messages"]))
        return request(*arguments, body=body, **options)

    def advise(history):
        assert chances(client.advise("support", history, conversation_id="mine")) == afresh(asker, history)

    monkeypatch.setattr(client._connection, "request", counted)
    advise(messages[:5])
    advise(messages[:7])
    ask(asker, conversation_id="mine", messages=[])  # another process of the same agent
    advise(messages[:8])
    messages[0]["content"] = "Something else"
    advise(messages[:9])
    assert sizes == [5, 2, 1, 8, 9]


def test_a_stored_conversation_needs_only_its_id_until_it_is_erased(asker, shared_node):
    log = chat_log("run", tools=["lookup"], conversation_id="stored", visibility="private")
    stored = asker.post("/v1/knowledge", json=log).json()
    question = {"conversation_id": "stored"}
    before = ask(asker, **question)
    assert before["tools"][0]["name"] == "refund"
    more = [{"role": "user", "content": "Get me a manager"}]
    assert ask(asker, **question, messages=more, append=True)["tools"] != before["tools"]
    assert shared_node.client("bob", "support").post("/v1/advise", json=question).status_code == 404
    node(shared_node.home.path, "forget", stored["id"])
    assert asker.post("/v1/advise", json=question).status_code == 404
