"""Who may call, and who may see and change what."""

import socket

import httpx
import pytest

from kp_node.home import Home
from tests.builders import chat_log, install, kp_trace
from tests.pages import readable
from tests.programs import node, node_json

pytestmark = pytest.mark.slow


def test_every_call_but_health_needs_a_key(shared_node):
    paths = shared_node.client().get("/openapi.json").json()["paths"]
    calls = [(method, path) for path in paths for method in paths[path] if path != "/health"]
    assert {("post", "/v1/traces"), ("post", "/v1/advise")} < set(calls)
    calls += [("get", path) for path in ("/", "/nope", "/docs", "/openapi.json", "/health/", "/v1/traces")]
    anonymous = shared_node.client(None)
    for method, path in [*calls, ("post", "/mcp"), ("post", "/v1/auth/register")]:
        for key in ({}, {"Authorization": "Bearer kp_" + "0" * 64}):
            answer = anonymous.request(method, path, json={}, headers=key)
            assert answer.status_code == 401, (method, path)
            assert answer.headers["KP-Schema-Version"] == "v1"
    assert anonymous.get("/health").json()["status"] == "ok"


def test_a_key_is_stored_hashed_and_revoked_at_once(shared_node):
    path = shared_node.home.path
    made = node_json(path, "keys", "create", "temp", "--skill", "support")
    client = shared_node.client(None)
    client.headers["Authorization"] = f"Bearer {made['api_key']}"
    assert client.get("/v1/knowledge").status_code == 200
    secret = made["api_key"][-40:].encode()
    assert secret not in readable(Home(path).db)
    node(path, "keys", "revoke", made["key_prefix"])
    assert client.get("/v1/knowledge").status_code == 401
    [listed] = [key for key in node_json(path, "keys", "list") if key["agent"] == "kp:agent:temp"]
    assert listed["revoked_at"] and listed["skill"] == "support"
    assert "no key or agent" in node(path, "keys", "revoke", "nobody", status=1).stderr
    assert "no skill is named" in node(path, "keys", "create", "a", "--skill", "typo", status=1).stderr
    assert "cannot name an agent" in node(path, "keys", "create", "a/b", status=1).stderr


def test_the_docs_take_a_key_as_a_password_and_no_call_does(shared_node):
    browser = shared_node.client(None, auth=("", shared_node.key()))
    page = browser.get("/docs")
    assert "POST /v1/advise" in page.text
    assert "<script" not in page.text and "src=" not in page.text and 'href="http' not in page.text
    document = browser.get("/openapi.json")
    for reference in document.text.split('"#/components/schemas/')[1:]:
        assert reference.partition('"')[0] in document.json()["components"]["schemas"]
    assert browser.get("/v1/knowledge").status_code == 401
    assert shared_node.client(None).get("/docs").headers["WWW-Authenticate"].startswith("Basic")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example"}, 421),
        ({"Host": "localhost.other.example:4318"}, 421),
        ({"Host": "LOCALHOST:4318"}, 200),
        ({"Host": "[::1]:4318"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:6274"}, 200),
    ],
)
def test_foreign_hosts_are_refused(shared_node, headers, status):
    assert shared_node.client().get("/v1/knowledge", headers=headers).status_code == status


@pytest.mark.parametrize("host", ["10.42.0.17:4318", "[fd00::17]:4318", "kp-node.agents.svc"])
def test_health_answers_a_probe_under_any_host(shared_node, host):
    client = shared_node.client()
    assert client.get("/health", headers={"Host": host}).status_code == 200
    assert client.get("/v1/knowledge", headers={"Host": host}).status_code == 421


def test_a_private_unit_does_not_exist_for_another_agent(shared_node):
    alice, bob = shared_node.client("alice"), shared_node.client("bob")
    secret = kp_trace("hidden", visibility="private", task={"objective": "zebra crossing"})
    assert alice.post("/v1/knowledge", json=secret).status_code == 201
    assert alice.get("/v1/knowledge", params={"q": "zebra", "mode": "words"}).json()["total"] == 1
    for method, suffix in (("GET", ""), ("DELETE", ""), ("POST", "/validate")):
        hidden, absent = (
            bob.request(method, f"/v1/knowledge/kp:trace:{name}{suffix}", json={"valid": True})
            for name in ("hidden", "absent")
        )
        assert (hidden.status_code, hidden.json()) == (404, absent.json())
    assert bob.get("/v1/knowledge", params={"q": "zebra", "mode": "words"}).json()["total"] == 0
    for path in ("/v1/knowledge", "/v1/knowledge?q=zebra+crossing", "/v1/few-shot?q=zebra", "/v1/export/bob"):
        assert "zebra" not in bob.get(path).raise_for_status().text
    assert bob.get("/v1/export/alice").status_code == 403
    assert "zebra" in alice.get("/v1/export/kp:agent:alice").text


def test_nobody_changes_what_another_sent(shared_node):
    alice, bob = shared_node.client("alice"), shared_node.client("bob")
    before = alice.post("/v1/knowledge", json=kp_trace("mine")).json()["data"]["unit"]
    claim = kp_trace("mine", level="private", visibility="private")
    claim["metadata"]["agent_id"] = "kp:agent:alice"
    assert bob.post("/v1/knowledge", json=claim).status_code == 409
    assert bob.delete("/v1/knowledge/kp:trace:mine").status_code == 403
    assert bob.post("/v1/outcomes", json={"trace_id": "kp:trace:mine", "success": False}).json() == {
        "updated": 0
    }
    vote = {"valid": False, "feedback": "wrong order"}
    assert bob.post("/v1/knowledge/kp:trace:mine/validate", json=vote).status_code == 200
    after = bob.get("/v1/knowledge/kp:trace:mine").json()["data"]
    assert after["unit"] == before
    assert after["votes"] == [{"agent": "kp:agent:bob", **vote}]


def test_the_node_sets_the_owner_the_validators_and_the_score(shared_node):
    boast = kp_trace("boast")
    boast["metadata"] |= {"agent_id": "kp:agent:bob", "validated_by": ["kp:validator:x"], "quality_score": 1}
    answer = shared_node.client("alice").post("/v1/knowledge", json=boast).json()
    metadata = answer["data"]["unit"]["metadata"]
    assert metadata["agent_id"] == "kp:agent:alice" and "validated_by" not in metadata
    assert 0 < answer["quality_score"] == metadata["quality_score"] < 0.9
    assert shared_node.client("bob").delete("/v1/knowledge/kp:trace:boast").status_code == 403


def test_a_key_with_a_skill_restricts_what_is_sent(shared_node):
    install(shared_node.home, "payroll", "private")
    clerk = shared_node.client("clerk", "payroll")
    for record, query in (
        (kp_trace("named", skill="support"), ""),
        (chat_log("unnamed"), ""),
        (chat_log("asked"), "?skill=support"),
    ):
        entry = clerk.post(f"/v1/knowledge{query}", json=record).json()["data"]
        assert (entry["skill"], entry["privacy_level"]) == ("payroll", "private")


def test_the_skill_asked_for_restricts_too(shared_node):
    install(shared_node.home, "medical", "private", "private")
    client = shared_node.client("nurse", "support")
    for record in (chat_log("patient"), kp_trace("patient")):
        for skill in ("medical", "unknown"):
            entry = client.post(f"/v1/knowledge?skill={skill}", json=record).json()["data"]
            assert (entry["privacy_level"], entry["visibility"]) == ("private", "private")


def test_tightening_holds_on_the_next_read(running):
    install(running.home, "sales")
    alice, bob = running.client("alice"), running.client("bob")
    for skill in ("support", "sales"):
        alice.post("/v1/knowledge", json=kp_trace(skill, skill=skill))
    assert bob.get("/v1/knowledge").json()["total"] == 2
    node(running.home.path, "skills", "set", "support", "--visibility", "private")
    assert bob.get("/v1/knowledge/kp:trace:support").status_code == 404
    settings = running.home.path / "node.toml"
    settings.write_text('[privacy]\nvisibility = "privte"\n')
    assert bob.get("/v1/knowledge/kp:trace:sales").status_code == 503
    settings.write_text('[privacy]\nvisibility = "private"\n')
    assert bob.get("/v1/knowledge/kp:trace:sales").status_code == 404
    assert bob.get("/v1/knowledge").json()["total"] == 0


def test_endless_headers_are_cut_off(shared_node):
    with socket.create_connection(("127.0.0.1", shared_node.port)) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX-Long: ")
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                connection.sendall(b"a" * 65536)
    assert httpx.get(f"{shared_node.url}/health", trust_env=False).status_code == 200
