"""Sending units: retries, bad input, overload and crashes."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest

from kp_proto.limits import MAX_RECORD_BYTES, MAX_REQUESTS_AT_ONCE
from tests.builders import chat_log, kp_trace, write_lines
from tests.programs import node, node_json, wait_until

pytestmark = pytest.mark.slow


def stored_ids(home):
    return [id_ for (id_,) in home.db.execute("SELECT id FROM units JOIN bodies USING (seq)").fetchall()]


def test_an_idempotency_key_is_per_agent_and_outlives_a_restart(running):
    alice, bob, key = running.client("alice"), running.client("bob"), {"Idempotency-Key": "one"}
    first = alice.post("/v1/knowledge", json=kp_trace("a"), headers=key)
    running.kill()
    running.start()
    again = alice.post("/v1/knowledge", json=kp_trace("a"), headers=key)
    assert (again.status_code, again.json()) == (201, first.json())
    assert alice.post("/v1/knowledge", json=kp_trace("b"), headers=key).status_code == 409
    assert bob.post("/v1/knowledge", json=kp_trace("c"), headers=key).status_code == 201
    assert stored_ids(running.home) == ["kp:trace:a", "kp:trace:c"]


def test_a_retry_after_an_outcome_is_no_conflict(shared_node):
    client, log = shared_node.client(), chat_log("retried", success=None)
    id_ = client.post("/v1/knowledge", json=log).json()["id"]
    assert client.post("/v1/outcomes", json={"trace_id": id_, "success": False}).json() == {"updated": 1}
    assert client.post("/v1/knowledge", json=log).json()["data"]["unit"]["metadata"]["success"] is False


def test_nothing_of_a_deleted_unit_stays_in_the_home(running):
    client = running.client()
    trace = kp_trace("gone", skill="quetzalcoatl", task={"objective": "quetzalcoatl"})
    client.post("/v1/knowledge", json=trace, headers={"Idempotency-Key": "quetzalcoatl"})
    client.post("/v1/knowledge/kp:trace:gone/validate", json={"valid": True, "feedback": "quetzalcoatl"})
    client.get("/v1/knowledge?q=quetzalcoatl")
    assert client.delete("/v1/knowledge/kp:trace:gone").json()["deleted"]
    files = [file for file in running.home.path.iterdir() if file.is_file()]
    assert not [file for file in files if b"quetzalcoatl" in file.read_bytes()]
    assert "quetzalcoatl" not in running.log()
    assert running.home.db.value("SELECT count(*) FROM idempotency_keys") == 0


def test_a_bad_record_costs_no_other(shared_node):
    records = [
        chat_log("nul", request="a\0b \ud800"),
        kp_trace("empty", steps=[]),
        chat_log("large", result="x" * 5_000_000),
        7,
        kp_trace("twice"),
        kp_trace("twice", task={"objective": "Something else"}),
    ]
    client = shared_node.client()
    answer = client.post("/v1/knowledge/batch?skill=support", content=json.dumps({"units": records}))
    results = answer.json()["results"]
    codes = [result.get("code") for result in results]
    assert codes == [None, "VALIDATION_ERROR", None, "VALIDATION_ERROR", None, "CONFLICT"]
    assert results[1]["issues"][0]["path"] == "steps"
    entry = client.get(f"/v1/knowledge/{results[0]['id']}").json()["data"]
    assert (entry["unit"]["task"]["objective"], entry["privacy_level"]) == ("a\ufffdb \ufffd", "federated")


@pytest.mark.parametrize("path", ["knowledge", "knowledge/batch", "advise", "outcomes", "skills", "../mcp"])
@pytest.mark.parametrize(
    "body",
    [b"", b'{"SECRET', b'"SECRET\xff"', b"[" * 1_000_000, b'{"a": NaN}', b'{"a": "SECRET", "a": 2}'],
    ids=["empty", "cut", "latin", "deep", "nan", "twice"],
)
def test_a_bad_body_is_refused_without_its_content(shared_node, path, body):
    answer = shared_node.client().post(f"/v1/{path}", content=body)
    assert (answer.status_code, answer.json()["code"]) == (400, "VALIDATION_ERROR")
    assert "SECRET" not in answer.text + shared_node.log()


@pytest.mark.parametrize(
    "query", ["limit=SECRET", "offset=-1", "types=SECRET", "mode=SECRET", "min_quality=nan"]
)
def test_a_bad_parameter_is_named(shared_node, query):
    answer = shared_node.client().get(f"/v1/knowledge?{query}")
    assert answer.status_code == 400 and "SECRET" not in answer.text
    assert answer.json()["issues"][0]["path"] == query.partition("=")[0]


@pytest.mark.parametrize("skill", ["", "a\0b", "a" * 201])
def test_a_skill_that_cannot_exist_is_refused(shared_node, skill):
    answer = shared_node.client().post("/v1/knowledge", params={"skill": skill}, json=kp_trace("misfiled"))
    assert answer.json()["issues"][0]["path"] == "skill"


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(shared_node):
    client = shared_node.client()
    assert client.post("/v1/knowledge", content=b" " * (MAX_RECORD_BYTES + 1)).status_code == 413
    assert client.post("/v1/knowledge", content=(b" " * 2**20 for _ in range(33))).status_code == 413


def test_overload_is_a_429_and_passes(running):
    client = running.client()
    head = f"POST /v1/knowledge HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {running.key()}\r\n"
    with ExitStack() as unfinished:
        for _ in range(MAX_REQUESTS_AT_ONCE + 1):
            connection = unfinished.enter_context(socket.create_connection(("127.0.0.1", running.port)))
            connection.sendall(f"{head}Content-Length: 10\r\n\r\n".encode())
        wait_until(lambda: client.get("/v1/skills").status_code == 429)
        refused = client.post("/v1/knowledge", json=kp_trace())
        assert (refused.headers["Retry-After"], refused.json()["retry_after"]) == ("1", 1)
        assert client.get("/health").status_code == 200
    assert stored_ids(running.home) == []
    wait_until(lambda: client.post("/v1/knowledge", json=kp_trace()).status_code == 201)


def test_a_kill_under_load_loses_and_doubles_nothing(running, tmp_path):
    clients = [running.client() for _ in range(4)]
    acknowledged, attempted = [], []

    def send(client, id_):
        answer = client.post("/v1/knowledge", json=kp_trace(id_), headers={"Idempotency-Key": id_})
        return answer.raise_for_status().json()["id"]

    def load(number):
        with suppress(httpx.TransportError):
            for count in range(20_000):
                attempted.append(id_ := f"{number}-{count}")
                acknowledged.append(send(clients[number], id_))

    logs = write_lines(tmp_path / "logs.jsonl", [chat_log(number) for number in range(200)])
    with ThreadPoolExecutor(len(clients)) as pool:
        loads = [pool.submit(load, number) for number in range(len(clients))]
        try:
            assert node_json(running.home.path, "ingest", logs, "--skill", "support")["stored"] == 200
            node(running.home.path, "skills", "set", "support", "--epsilon", "2")
            wait_until(lambda: len(acknowledged) > 100)
        finally:
            running.kill()
    for finished in loads:
        finished.result()
    running.start()
    assert set(acknowledged) <= set(stored_ids(running.home))
    for id_ in attempted[-50:] + list({*attempted} - {id_.removeprefix("kp:trace:") for id_ in acknowledged}):
        send(clients[0], id_)
    assert (
        len(stored_ids(running.home))
        == len(attempted) + 200
        == clients[0].get("/v1/knowledge").json()["total"]
    )
    assert len(clients[0].get("/v1/export/alice").json()["data"]["knowledge_units"]) == len(attempted)
    assert "locked" not in running.log()
