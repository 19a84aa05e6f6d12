"""Importing, editing, sharing and forgetting SOPs."""

import asyncio
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kp_node.boundary import ledger
from kp_node.documents.editing import Form, read_form, write_form
from kp_node.documents.parsers import parse_document
from kp_node.erasure import forgetting
from kp_node.procedures import library
from kp_node.procedures.llm.extractor import parcel_of
from kp_node.sharing import review
from kp_node.store import approvals, skills
from kp_node.store.procedures import listing, versions
from kp_proto.errors import ProtocolError, ValidationError
from kp_proto.units import Condition, DecisionNode, Validation, ValidationCase
from tests.builders import install, sop, store
from tests.node.api.running import RunningNode
from tests.node.api.test_mcp import call, connect
from tests.node.sop.models import DOCUMENT, KEY
from tests.pages import readable
from tests.programs import node, node_json

pytestmark = pytest.mark.slow

CASE = "validation:\n  test_cases:\n  - input: {amount: 900}\n    expected_output: {sla_min: %d}\n"


def exported(home, id_):
    return write_form(Form.of(library.find(home, id_)[1]))


def load(home, text):
    (file := home.path / "edit.yaml").write_text(text)
    return library.load(home, file)[1]


def queued(home):
    return [item for item in review.queue(home) if item.unit]


def test_import_edit_and_test_from_the_command_line(home, refunds, tmp_path):
    first = node_json(home.path, "sop", "import", refunds)
    id_ = first["id"]
    assert (first["change"], first["privacy_level"], first["visibility"]) == ("stored", "private", "org")
    again = node(home.path, "sop", "import", refunds).stdout
    assert "already stored" in again and "over 500 → ask a manager" in again and "within 120 min" in again
    assert "no test cases" in node(home.path, "sop", "test", id_, status=1).stderr

    file = tmp_path / "edit.yaml"
    text = node(home.path, "sop", "export", id_).stdout
    file.write_text(text.replace("zebrafish", "goldfish") + CASE % 120)
    assert "version 2" in node(home.path, "sop", "load", file).stdout
    assert [each["verdict"] for each in node_json(home.path, "sop", "test", id_)] == ["pass"]
    assert "zebrafish" in node(home.path, "sop", "show", id_.removeprefix("kp:sop:"), "--version", 1).stdout
    assert "no version 3" in node(home.path, "sop", "show", id_, "--version", 3, status=1).stderr
    load(home, text + CASE % 5)
    assert "1 of 1" in node(home.path, "sop", "test", id_, status=1).stderr
    assert [each["made_by"] for each in node_json(home.path, "sop", "versions", id_)] == [
        "rules",
        "edit",
        "edit",
    ]
    assert [(each["id"], each["version"]) for each in node_json(home.path, "sop", "list")] == [(id_, 3)]


def test_a_hosted_model_from_the_command_line(home, refunds, new_mock, monkeypatch):
    mock = new_mock("anthropic")
    mock.configure(home, on_premises=False)
    install(home, "open", "aggregated", "network")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    command = ("sop", "import", refunds, "--llm", "--skill", "open")
    asked = node(home.path, *command, "--json", status=1)
    consent = json.loads(asked.stdout)["consent"]
    assert f"--consent {consent}" in asked.stderr and mock.url in asked.stderr
    shown = node(home.path, *command, "--show-requests").stdout
    assert (mock.connections, ledger.size(home.db), listing(home.db)) == (0, 0, [])

    stored = node_json(home.path, *command, "--consent", consent)
    assert node_json(home.path, "audit", "unit", stored["id"])["affected"] is True
    assert mock.bodies == shown.encode().splitlines() and mock.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert (stored["privacy_level"], versions(home.db, stored["id"])[0].made_by) == (
        "private",
        "anthropic m1",
    )
    node(home.path, "audit", "verify")


def test_agents_find_an_imported_sop_as_it_now_is(home):
    id_, _ = library.import_document(home, Path(__file__).with_name("documents") / "refunds.docx")
    name = library.find(home, id_)[1].name
    load(home, exported(home, id_).replace(f"name: {name}", "name: Quokka refunds"))

    async def through_mcp(running):
        async with connect(running, "auto", running.key()) as client:
            return await call(client, "search", query="quokka")

    with RunningNode(home) as running:
        client = running.client()
        assert [each["id"] for each in client.get("/v1/knowledge?q=quokka").json()["data"]] == [id_]
        assert 'Procedure: "Quokka refunds"' in client.get("/v1/few-shot?q=quokka").json()["text"]
        assert [each["id"] for each in asyncio.run(through_mcp(running))["units"]] == [id_]


def test_a_revised_document_keeps_the_test_cases_and_the_old_version(home, refunds):
    id_, _ = library.import_document(home, refunds)
    load(home, exported(home, id_) + CASE % 120)
    assert library.import_document(home, refunds) == (id_, "unchanged")
    refunds.write_text(DOCUMENT.replace("500", "700"))
    assert library.import_document(home, refunds, replaces=id_) == (id_, "revised")
    assert library.import_document(home, refunds, replaces=id_) == (id_, "unchanged")
    assert library.import_document(home, refunds) == (id_, "unchanged")
    assert "over 700" in exported(home, id_) and "test_cases:\n  - input" in exported(home, id_)
    assert "over 500" in library.find(home, id_, 2)[1].to_json()
    assert (len(versions(home.db, id_)), len(listing(home.db))) == (3, 1)


def test_an_sop_is_private_until_the_operator_shares_it(home, refunds):
    install(home, "open", "aggregated", "network")
    install(home, "closed")
    id_, _ = library.import_document(home, refunds, skill="open")
    skills.apply_to_stored(home.db, home.config.privacy, "open")
    assert queued(home) == []
    with pytest.raises(ValidationError, match="aggregated with visibility network"):
        library.share(home, id_, "closed")
    assert "review show" in node(home.path, "sop", "share", id_).stdout
    [item] = queued(home)
    assert (item.state, json.loads(item.scrubbed.content)["metadata"]["visibility"]) == ("waiting", "network")
    review.approve(home, item.id)
    library.share(home, id_)
    assert load(home, exported(home, id_)) == "unchanged" and len(approvals.unsent(home.db)) == 1
    library.unshare(home, id_)
    load(home, exported(home, id_).replace("zebrafish", "carp"))
    assert queued(home) == approvals.unsent(home.db) == []


@pytest.mark.parametrize("edit", [("zebrafish", "carp"), ("quality_score: 0.9", "quality_score: 1")])
def test_an_edit_voids_the_approval(home, refunds, edit):
    install(home, "open", "aggregated", "network")
    id_, _ = library.import_document(home, refunds, skill="open", shared=True)
    review.approve(home, queued(home)[0].id)
    assert load(home, exported(home, id_).replace(*edit)) == "revised"
    assert edit[1] in exported(home, id_)
    assert ([item.state for item in queued(home)], approvals.unsent(home.db)) == (["waiting"], [])


def test_an_edit_does_not_undo_a_tightening(home, refunds):
    install(home, "open", "aggregated", "network")
    id_, _ = library.import_document(home, refunds, skill="open", shared=True)
    install(home, "open", "private", "private")
    install(home, "open", "aggregated", "network")
    load(home, exported(home, id_).replace("zebrafish", "carp"))
    entry = library.find(home, id_)[0]
    assert (entry.privacy_level, entry.visibility) == ("private", "private")


def test_forgetting_takes_the_versions_and_every_request(home, refunds, new_mock):
    mock = new_mock()
    mock.configure(home, on_premises=False)
    install(home, "open", "aggregated", "network")
    config = library.configured_model(home)

    def import_(**options):
        model = library.ModelUse(config, parcel_of(parse_document(refunds), config).digest)
        return library.import_document(home, refunds, skill="open", model=model, **options)

    mock.script = ["refusal"]
    with pytest.raises(ProtocolError):
        import_()
    id_, _ = import_()
    import_()
    refunds.write_text(DOCUMENT.replace("500", "700"))
    mock.script = ["refusal"]
    with pytest.raises(ProtocolError):
        import_(replaces=id_)
    load(home, exported(home, id_).replace("zebrafish", "carp"))
    assert home.db.value("SELECT count(*) FROM ledger_bytes") == len(mock.bodies) == 3

    forgetting.forget(home, unit_id=id_)
    assert b"zebrafish" not in readable(home.db)
    assert (versions(home.db, id_), ledger.size(home.db)) == ([], 3)
    assert library.import_document(home, refunds)[1] == "stored"


def test_an_ingested_sop_gets_versions_and_an_agents_is_left_alone(home):
    store(home, sop("mine"))
    store(home, sop("theirs"), owner="kp:agent:bob")
    load(home, exported(home, "mine").replace("damaged", "lost"))
    assert [each.made_by for each in versions(home.db, "kp:sop:mine")] == ["ingest", "edit"]
    with pytest.raises(ValidationError, match="belongs to kp:agent:bob"):
        load(home, exported(home, "theirs").replace("damaged", "lost"))


FORM = """id: kp:sop:1
name: 환불
domain: retail
expert_id: unknown
quality_score: 0.9
decision_tree:
- step: 1.10
  instruction: no
  conditions:
    12:30:
      action: Call
      sla_min: 5
"""


@pytest.mark.parametrize(
    "saved",
    [FORM, "\ufeff" + FORM.replace("\n", "\r\n"), FORM.replace("5\n", "5 # x"), FORM.replace("5\n", "'5'")],
)
def test_what_looks_like_a_number_stays_text(saved):
    [step] = read_form(saved.encode()).decision_tree
    assert (step.step, step.instruction, step.conditions["12:30"].sla_min) == ("1.10", "no", 5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sla_min: 5", "sla_min: soon", "line 12: decision_tree.0.conditions.12:30.sla_min"),
        ("sla_min: 5", "sla_min: 1e999", "line 12: .*finite"),
        ("sla_min", "sla", "line 12: .*No field"),
        ("conditions", "condition", "line 9: decision_tree.0.condition: No field"),
        ("  instruction: no\n", "", "line 7: decision_tree.0.instruction: Field required"),
        ("Call", "Call desk #4", "line 11: .*text or a comment"),
        ("Call", "Call: now", "line 11: not valid YAML"),
        ("Call", "*urgent", "line 11: .*in quotes"),
        ("Call", "Ca\x07ll", "line 11: not valid YAML"),
        ("Call", "[" * 150 + "]" * 150, "line 9: .*Nested"),
        ("domain: retail", "domain: retail\ndomain: other", "line 4: domain: Given twice"),
        ("domain: retail", "domain: retail\nvisibility: network", "line 4: visibility"),
        ("sla_min: 5\n", "sla_min: 5\n---\nid: x", "line 14: a file holds one"),
        (FORM, "", "not what `kp-node sop export` writes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_edit_names_its_place_and_changes_nothing(home, old, new, message):
    store(home, sop())
    before = exported(home, "1")
    with pytest.raises(ValidationError, match=f"edit.yaml: .*{message}"):
        load(home, FORM.replace(old, new))
    assert (exported(home, "1"), versions(home.db, "kp:sop:1")) == (before, [])


TEXTS = st.text() | st.lists(st.sampled_from([*"\n #:-'1e~가", "true", "nUll", "x_", "\r", "\x85"])).map(
    "".join
)
VALUES = TEXTS | st.booleans() | st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(TEXTS, TEXTS, st.none() | st.floats(0, 1e30), st.dictionaries(TEXTS, VALUES | st.lists(VALUES)))
def test_an_export_reads_back_exactly(name, text, limit, facts):
    conditions = {name: Condition(action=text, sla_min=limit)}
    form = read_form(FORM.encode())
    form.decision_tree = [
        DecisionNode(step=name, instruction=text, criteria={text: name}, conditions=conditions)
    ]
    form.validation = Validation(test_cases=[ValidationCase(input=facts, expected_output={})])
    assert read_form(write_form(form).encode()) == form
