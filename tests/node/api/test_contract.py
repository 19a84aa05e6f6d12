"""The reference server's recorded exchanges, replayed: its shapes, under our access rules."""

import json

import pytest

from kp_proto.units import parse_unit
from tests.reference import DATA, needs_data

pytestmark = pytest.mark.slow

# Calls of the reference that a node does not have.
ABSENT = ("/v1/auth/", "/v1/providers", "/v1/reputation/leaderboard", "/report")
AGENTS = {
    "same id from second agent": "bob",
    "export other": "bob",
    "delete other": "bob",
    "sdk contribute unknown key": None,
    "key after 3x429": None,
}
STATUSES = {
    "sdk contribute read-only key": 201,  # keys have no scopes
    "search bad limit": 400,
    "post malformed json": 400,
    "same id from second agent": 409,
    "delete own without agent_id": 200,  # the key decides who owns a unit
    "delete own, kp:agent: prefix": 404,  # the recording does not hold its POST
    **{f"free tier write #{number}": 201 for number in range(31, 35)},
}
NOT_OURS = {"details", "scopes", "tier"}


def verify_shape(ours, theirs, path):
    if isinstance(theirs, dict):
        for key in theirs.keys() - NOT_OURS:
            assert key in ours, f"{path}.{key}"
            verify_shape(ours[key], theirs[key], f"{path}.{key}")
    elif isinstance(theirs, list):
        assert isinstance(ours, list), path
        if ours and theirs:
            verify_shape(ours[0], theirs[0], path)
    else:
        assert type(ours) is type(theirs) or {type(ours), type(theirs)} == {int, float}, path


@needs_data
def test_the_recorded_exchanges(running):
    clients = {agent: running.client(agent) for agent in ("alice", "bob", None)}
    skill_id, compared = None, 0
    for line in (DATA / "kp" / "http_contract.jsonl").read_text().splitlines():
        label, request, recorded = json.loads(line).values()
        path, headers, body = request["path"], request["headers"], request["body"]
        if any(part in path for part in ABSENT):
            continue
        agent = AGENTS.get(label, "alice") if headers.pop("authorization", None) else None
        if path.startswith("/v1/skills/kp:skill:"):
            path = f"/v1/skills/{skill_id}"
        content = body if body is None or isinstance(body, str) else json.dumps(body)
        answer = clients[agent].request(request["method"], path, headers=headers, content=content)
        expected = STATUSES.get(label, recorded["status"]) if agent or path == "/health" else 401
        assert answer.status_code == expected, (label, answer.text)
        assert answer.headers["KP-Schema-Version"] == "v1"
        if answer.is_error:
            assert {"error", "code"} <= answer.json().keys()
        if expected == recorded["status"] and isinstance(recorded["body"], dict):
            if "unit" in (data := recorded["body"].get("data") or {}):
                data["unit"]["metadata"].pop("validated_by", None)
            verify_shape(answer.json(), recorded["body"], label)
            compared += 1
        if path == "/v1/skills" and answer.is_success:
            skill_id = answer.json()["id"]
    assert compared > 40


@needs_data
def test_a_search_item_reads_as_a_unit_and_as_an_entry(running):
    client = running.client()
    verdicts = map(json.loads, (DATA / "kp" / "validation.jsonl").read_text().splitlines())
    for verdict in verdicts:
        assert client.post("/v1/knowledge", json=verdict["unit"]).status_code in (201, 400, 409)
    items = client.get("/v1/knowledge?limit=1000").json()["data"]
    assert {item["@type"] for item in items} == {"ReasoningTrace", "ToolCallPattern", "ExpertSOP"}
    assert all(
        item["unit"].items() < item.items() and parse_unit(item["unit"]).id == item["id"] for item in items
    )
