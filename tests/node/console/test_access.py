"""Who the console lets in, and which requests it refuses."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from kp_node.cli import console
from kp_node.console.app import _HANDLERS
from kp_node.store import console_sessions, peers
from kp_proto.clock import timestamp
from kp_proto.limits import MAX_FORM_BYTES
from tests.node.api.running import RunningNode
from tests.node.console.signing_in import Operator
from tests.pages import readable

PEER = {"name": "peer", "fingerprint": "ab" * 32}


def command(node, *arguments):
    return json.loads(CliRunner().invoke(console.app, [*arguments, "--json"], obj=node.home.path).stdout)


def signed_in(operator):
    return "<h1>Overview</h1>" in operator.get("")


@pytest.mark.slow
def test_no_page_opens_without_a_session_or_with_an_agents_key(node):
    key = node.key()
    for client in (node.client(None), node.client("alice")):
        for method, path in [*_HANDLERS, ("GET", "/unknown")]:
            answer = client.request(method, f"/console{path}")
            expected = (303, "/console/sign-in") if method == "GET" else (401, None)
            assert (answer.status_code, answer.headers.get("location")) == expected, path
        assert client.post("/console/sign-in", data={"code": key}).status_code == 401
        assert client.post("/console/sign-in").status_code == 401
    assert node.client(None).get("/", headers={"Accept": "text/html"}).headers["location"] == "/console"


def test_a_link_works_once_and_only_hashes_are_stored(node):
    made, browser = command(node), node.client(None)
    for _ in range(2):
        assert made["code"] in browser.get(made["url"]).text and not browser.cookies
    answer = browser.post("/console/sign-in", data={"code": f" {made['code'].upper()}\n"})
    attributes = answer.headers["set-cookie"].lower().split("; ")[1:]
    assert sorted(attributes) == ["httponly", "path=/console", "samesite=strict"]
    assert node.client(None).post("/console/sign-in", data={"code": made["code"]}).status_code == 401
    stored = readable(node.home.db) + node.log().encode()
    assert not any(secret.encode() in stored for secret in (made["code"], *browser.cookies.values()))


@pytest.mark.slow
def test_the_cookie_is_secure_where_there_is_tls(home):
    (home.path / "node.toml").write_text("[api]\nbehind_tls_proxy = true\n")
    with RunningNode(home) as node:
        answer = node.client(None).post("/console/sign-in", data={"code": console_sessions.new_code(home.db)})
        assert "Secure" in answer.headers["set-cookie"].split("; ")


@pytest.mark.parametrize(("column", "minutes"), [("seen_at", 30), ("started_at", 480)])
def test_a_session_expires(node, operator, column, minutes):
    for age, expected in ((minutes - 2, True), (minutes, False)):
        moment = timestamp(datetime.now(UTC) - timedelta(minutes=age))
        node.home.db.execute(f"UPDATE console_sessions SET {column} = ?", (moment,))
        assert signed_in(operator) is expected


def test_a_code_expires(node):
    code = command(node)["code"]
    node.home.db.execute("UPDATE console_codes SET expires_at = ?", (timestamp(),))
    assert node.client(None).post("/console/sign-in", data={"code": code}).status_code == 401


def test_signing_out_ends_one_session_and_the_command_ends_all(node, operator):
    other, code, cookies = Operator(node), command(node)["code"], dict(operator.client.cookies)
    operator.post("/sign-out")
    assert node.client(None, cookies=cookies).get("/console").status_code == 303
    assert signed_in(other)
    command(node, "--end-sessions")
    assert not signed_in(other)
    other.post("/sign-in", 401, code=code)


def test_a_session_opens_no_agent_api(node, operator):
    [token] = operator.client.cookies.values()
    client = node.client(None, cookies=dict(operator.client.cookies))
    assert client.get("/console").status_code == 200
    for path in ("/v1/knowledge", "/docs", "/mcp", "/consoles"):
        assert client.get(path).status_code == 401
    assert client.get("/v1/knowledge", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert client.get("/console/v1/knowledge").status_code == 404


@pytest.mark.slow
def test_every_change_needs_this_sessions_token(node, operator):
    for token in ("", "é", Operator(node).csrf):
        for path in ["/sign-out", *(path for method, path in _HANDLERS if method == "POST")]:
            operator.post(path, 403, csrf=token, **PEER)
    operator.get("/peers/pin", 404, csrf=operator.csrf, **PEER)
    assert peers.describe(node.home.db) == []


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_other_sites_and_foreign_hosts_are_refused(node, operator, headers, status):
    operator.client.headers.update(headers)
    operator.get("/traces", status)
    operator.post("/peers/pin", status, **PEER)
    operator.post("/sign-in", status, code=console_sessions.new_code(node.home.db))
    assert peers.describe(node.home.db) == []


def test_no_answer_is_cached_or_framed(operator):
    for path in ("", "/sign-in", "/unknown"):
        headers = operator.client.get(f"/console{path}").headers
        assert (headers["cache-control"], headers["x-frame-options"]) == ("no-store", "DENY")
        assert {"default-src 'none'", "frame-ancestors 'none'"} < set(
            headers["content-security-policy"].split("; ")
        )


def test_an_oversized_form_is_refused(operator):
    operator.post("/sign-in", 413, code="0" * MAX_FORM_BYTES)
