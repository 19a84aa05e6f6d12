"""What each role may do on every route, and what the journal says of it."""

import json
import re

import pytest

from kp_node.console.app import _HANDLERS
from kp_node.store import console_sessions, facts, journal, users
from tests.builders import chat_log, store
from tests.node.console.signing_in import Operator, hidden_fields
from tests.programs import node as kp_node
from tests.programs import node_json, wait_until

pytestmark = pytest.mark.slow

READ_BY_AUDITORS = {"", "/journal", "/budget", "/accuracy"} | {
    f"/ledger{page}" for page in ("", "/entry", "/bytes", "/conversation", "/csv", "/report", "/verification")
}
SECRET = "my parcel zq7 is lost"


@pytest.fixture(scope="module")
def trace_id(node):
    store(node.home, chat_log("read-me", request=SECRET), skill="support")
    return node_json(node.home.path, "search", "zq7")["data"][0]["id"]


def user(node, name, role):
    return Operator(node, users.add(node.home.db, name, role))


def visit_every_route(visitor, trace_id):
    fields = {"csrf": visitor.csrf, "id": trace_id, "q": "zq7", "name": "support"}
    for method, path in _HANDLERS:
        yield method, path, visitor.client.request(method, f"/console{path}", params=fields, data=fields)


def test_an_auditor_reads_the_record_but_no_trace_and_changes_nothing(node, trace_id):
    auditor, before = user(node, "aud", "auditor"), journal.size(node.home.db)
    for method, path, answer in visit_every_route(auditor, trace_id):
        assert (answer.status_code != 403) == (method == "GET" and path in READ_BY_AUDITORS), path
        assert answer.status_code < 500 and SECRET not in answer.text, path
        assert set(re.findall(r'method="post" action="([^"]*)"', answer.text)) <= {"/console/sign-out"}, path
    done = {(entry.actor, entry.event) for entry in journal.after(node.home.db, before)}
    assert done == {("user:aud", "ledger exported")}
    assert facts.read(node.home.db, "verification") is None


def test_an_operator_is_refused_nowhere(node, trace_id):
    answers = list(visit_every_route(user(node, "op", "operator"), trace_id))
    assert [path for _, path, answer in answers if answer.status_code in (401, 403, 500)] == []
    assert {path for _, path, answer in answers if SECRET in answer.text} == {"/traces", "/traces/unit"}


def test_a_change_of_role_or_a_removal_holds_at_once(node):
    person = user(node, "Pat", "operator")
    unused = node_json(node.home.path, "console", "--user", "PAT")["code"]
    person.get("/traces")
    kp_node(node.home.path, "users", "add", "pat", "--role", "auditor")
    person.get("/traces", 403)
    kp_node(node.home.path, "users", "remove", "pat")
    assert "<h1>Sign in</h1>" in person.get("/ledger")
    person.post("/sign-in", 401, code=unused)
    assert "no user 'pat'" in kp_node(node.home.path, "console", "--user", "pat", status=1).stderr


def test_a_double_click_signs_in_and_the_used_link_lets_nobody_else_in(node):
    link = f"/console/sign-in?code={(code := console_sessions.new_code(node.home.db))}"
    form = hidden_fields(node.client(None).get(link).text) | {"code": code}
    first, second = (node.client(None).post("/console/sign-in", data=form) for _ in range(2))
    assert first.status_code == second.status_code == 303 and first.cookies == second.cookies
    other = hidden_fields(node.client(None).get(link).text) | {"code": code}
    assert node.client(None).post("/console/sign-in", data=other).status_code == 401


def test_reads_and_exports_are_journalled_and_logged_without_naming_the_trace(node, trace_id, monkeypatch):
    before = journal.size(node.home.db)
    reader = user(node, "reader", "operator")
    reader.get("/traces/unit", id=trace_id)
    monkeypatch.setenv("SUDO_USER", "sam")
    kp_node(node.home.path, "export")
    assert node_json(node.home.path, "audit", "journal", "--unit", trace_id)[-1]["actor"] == "user:reader"
    listed = node_json(node.home.path, "audit", "journal")[before:]
    assert listed[-1]["event"] == "units exported" and listed[-1]["actor"].endswith("(sudo by sam)")

    wait_until(lambda: listed[-1]["hash"] in node.log())
    logged = [json.loads(line).get("journal") for line in node.log().splitlines()]
    assert [entry for entry in logged if entry][before:] == listed
    assert not any(text in node.log() for text in (trace_id, "read-me", "zq7"))


def test_an_agents_reads_and_its_export_are_journalled(node, trace_id):
    agent, before = node.client("reader"), journal.size(node.home.db)
    for path in ("/v1/knowledge", f"/v1/knowledge/{trace_id}", "/v1/export/reader"):
        agent.get(path).raise_for_status()
    noted = {(entry.actor, entry.event) for entry in journal.after(node.home.db, before)}
    assert noted == {("agent:reader", "units searched"), ("agent:reader", "units exported")}
