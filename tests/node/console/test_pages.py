"""What the pages say, and what their forms do."""

import json
from contextlib import closing

import pytest

from kp_node.boundary import pause
from kp_node.console.app import _HANDLERS
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.sharing import publishing, review
from kp_node.skills import inbox
from kp_node.store import census, journal, peers, pool, posted_skills, units
from tests.builders import chat_log, install, kp_trace, pattern, skill_text, sop, store
from tests.federation.cluster import Cluster
from tests.node.api.running import RunningNode
from tests.node.console.signing_in import Operator, hidden_fields, words
from tests.programs import node as kp_node

pytestmark = pytest.mark.slow


def test_an_empty_node_says_what_to_do_next(home):
    with RunningNode(home) as node:
        operator = Operator(node)
        for path, advice in {
            "": "kp-node skills add",
            "/ledger": "kp-node join",
            "/ledger/verification": "can verify it here",
            "/skills": "kp-node skills add",
            "/budget": "Choose a level",
            "/accuracy": "join a federation",
            "/traces": "kp-node ingest",
            "/review": "kp-node sop import",
            "/pool": "kp-node join",
            "/peers": "kp-node join",
        }.items():
            assert advice in words(operator.get(path))
        pause.set_paused(home, True)
        assert "Sharing is paused" in operator.get("")


@pytest.mark.parametrize("text", ["", "-1", "9" * 30, "9" * 15, "²", "\x00", "<i>'\""])
def test_bad_input_is_never_a_failure_of_the_node(operator, text):
    fields = dict.fromkeys(("id", "name", "number", "before", "from", "q", "skill", "cycle", "verdict"), text)
    for method, path in _HANDLERS:
        if path not in ("/ledger/csv", "/ledger/report", "/ledger/verify"):
            form = fields | {"csrf": operator.csrf}
            answer = operator.client.request(method, f"/console{path}", params=fields, data=form)
            assert answer.status_code < 500 and "<i>" not in answer.text, path
    assert "is not a time" in operator.get("/ledger", 400, since="last week")


def test_the_pools_units_are_not_counted_as_the_organisations(home):
    install(home, level="aggregated", visibility="network")
    store(home, chat_log("1"), sop(), skill="support")
    arrivals.add(home, [unit_of(pattern())], "support", pool.OWNER)
    assert +census.traces(home.db)["support"] == {"aggregated": 1}
    assert census.authored(home.db) == 1
    assert census.against(home.db, "support", home.skills().without_skill) == (2, 0, 2)


def test_a_preview_changes_nothing_and_tells_what_applying_does(node, operator):
    home = node.home
    install(home, "mixed", level="aggregated", visibility="network")
    levels = ("aggregated", "aggregated", "federated", "private")
    store(home, *(kp_trace(f"mixed-{n}", level, skill="mixed") for n, level in enumerate(levels)))
    review.approve(home, review.queue(home)[0].id)
    before = home.skills(), list(journal.newest_first(home.db))

    page = operator.get("/skills/change", name="mixed", privacy_level="federated", epsilon="2", delta="1e-06")
    for effect in (
        "2 stored units will be tightened",
        "2 stored units will stay stricter",
        "kp-node skills set mixed --apply-to-stored",
        "1 approval that you gave will be cancelled",
        "shrinks to fit",
    ):
        assert effect in words(page)
    assert (home.skills(), list(journal.newest_first(home.db))) == before

    operator.post("/skills/change", **hidden_fields(page))
    assert census.traces(home.db)["mixed"] == {"private": 4}
    asked = home.skills().require("mixed").operator.model_dump(exclude_none=True)
    assert asked == {"privacy_level": "federated", "epsilon": 2}
    assert "epsilon" in words(operator.get("/skills/change", 400, name="mixed", epsilon="1,5")).lower()


def test_node_toml_overrules_and_voids_an_older_preview(node, operator):
    home, config = node.home, node.home.path / "node.toml"
    install(home, "capped", level="private")
    older = operator.get("/skills/change", name="capped", privacy_level="aggregated")
    assert "overrules" not in older and "SKILL.md is rewritten" in older
    written = config.read_text()
    try:
        config.write_text('[privacy]\nprivacy_level = "federated"\n')
        page = words(operator.get("/skills/change", name="capped", privacy_level="aggregated"))
        assert "node.toml overrules this. Level would be private, not aggregated" in page
        operator.post("/skills/change", 409, **hidden_fields(older))
    finally:
        config.write_text(written)
    assert home.skills().policy("capped").privacy_level == "private"


def test_an_overruled_loosening_is_shown_and_can_be_undone(node, operator):
    home, config = node.home, node.home.path / "node.toml"
    install(home, "hidden", level="private")
    written = config.read_text()
    try:
        config.write_text('[privacy]\nprivacy_level = "private"\n')
        for level, shown in (("federated", True), ("private", False)):
            preview = operator.get("/skills/change", name="hidden", privacy_level=level)
            operator.post("/skills/change", **hidden_fields(preview))
            assert ("becomes federated" in operator.get("/skills/skill", name="hidden")) is shown
    finally:
        config.write_text(written)
    assert home.skills().policy("hidden").privacy_level == "private"


def test_a_preview_counts_the_traces_that_are_also_under_another_skill(node, operator):
    home = node.home
    for name in ("first", "second"):
        install(home, name)
        store(home, chat_log("twice"), skill=name)
    preview = operator.get("/skills/change", name="second", privacy_level="private")
    assert "1 stored unit filed under this skill and another will be tightened for good" in words(preview)
    operator.post("/skills/change", **hidden_fields(preview))
    assert +census.traces(home.db)["first"] == {"private": 1}


def test_a_posted_replacement_shows_its_error_its_loosening_and_what_it_tightens(node, operator):
    install(node.home, "replaced", epsilon=2)
    store(node.home, chat_log("replaced-1"), chat_log("replaced-2"), skill="replaced")
    for text, shown in {
        skill_text("replaced", level="federatd"): ("federatd", "2 stored units will be tightened"),
        skill_text("replaced", epsilon=4): ("it is looser", "No stored unit will"),
    }.items():
        posted = inbox.post(node.home.db, "kp:agent:a", text, "org")
        page = words(operator.get("/skills/posted", id=posted.id))
        assert all(phrase in page for phrase in shown), page
        inbox.reject(node.home.db, posted.id)


def test_the_budget_leaves_out_private_and_erased_conversations(node, operator):
    install(node.home, "counted")
    logs = chat_log("c1"), chat_log("c2"), chat_log("c3", privacy_level="private")
    store(node.home, *logs, skill="counted")
    kp_node(node.home.path, "forget", "c2")
    assert "counted Masked, noised gradients 2 1 0" in words(operator.get("/budget"))


def test_posted_skills_are_installed_or_discarded(node, operator):
    good, bad = (inbox.post(node.home.db, "kp:agent:a", skill_text(name), "org") for name in ("good", "bad"))
    assert "Decide on 2 skills" in operator.get("")
    assert good.id in operator.get("/skills")
    assert "noised gradients" in operator.get("/skills/posted", id=good.id)
    operator.post("/skills/approve", id=good.id)
    operator.post("/skills/reject", id=bad.id)
    assert node.home.skills().installed.keys() & {"good", "bad"} == {"good"}
    assert posted_skills.count(node.home.db) == 0


def test_peers_are_pinned_and_unpinned(node, operator):
    db = node.home.db
    peers.replace_listed(db, {"north": "ab" * 32})
    assert "64 hexadecimal" in operator.post("/peers/pin", 400, name="north", fingerprint="ab")
    assert "lists another fingerprint" in operator.post("/peers/pin", name="north", fingerprint="cd" * 32)
    assert "1 of 1 listed peer trusted" in operator.post("/peers/pin", name="north", fingerprint="AB:" * 32)
    assert "check each digit" in operator.post("/peers/pin", 400, name="north", fingerprint="ab" * 31 + "ac")
    assert [peer["state"] for peer in peers.describe(db)] == ["trusted"]
    operator.post("/peers/unpin", name="north")
    operator.post("/peers/pin", name="North Ltd", fingerprint="ab" * 32)
    operator.post("/peers/unpin", name="north")
    assert [peer["state"] for peer in peers.describe(db)] == ["not pinned"]


def test_a_long_trace_and_a_long_list_are_paged(node, operator):
    steps = [{"step_id": number, "type": "thought", "content": f"thought-{number}."} for number in range(201)]
    store(
        node.home,
        *(kp_trace(f"long-{n}", skill="long", steps=steps[: 201 if n == 0 else 1]) for n in range(26)),
    )
    assert "kp%3Atrace%3Along-0" not in operator.get("/traces", skill="long")
    assert "kp%3Atrace%3Along-0" in operator.get("/traces", skill="long", **{"from": 25})
    assert "thought-200." not in operator.get("/traces/unit", id="kp:trace:long-0")
    assert "thought-200." in operator.get("/traces/unit", id="kp:trace:long-0", **{"from": 200})


def test_the_pool_is_voted_on_and_withdrawn_from_and_the_spend_is_shown(tmp_path, new_home):
    with closing(Cluster(tmp_path, new_home)) as cluster:
        ours, theirs = cluster.enrol("ours"), cluster.enrol("theirs")
        for home in (ours, theirs):
            install(home, level="aggregated", visibility="network")
        store(ours, *(chat_log(f"run-{number}") for number in range(60)), skill="support")
        store(theirs, sop(), skill="support")
        review.approve(theirs, review.queue(theirs)[1].id)
        for home in (theirs, ours):
            publishing.publish(home)
        store(ours, chat_log("later"), skill="support")
        ids = {entry.type: entry.id for entry in pool.entries(ours.db)}

        with RunningNode(ours) as node:
            operator = Operator(node)
            assert "Aggregated: 61 traces; 1 pattern release left" in operator.get("")
            assert "support Noised tool patterns 61 1 0" in words(operator.get("/budget"))
            assert "Yes. It took part" in operator.get("/ledger/conversation", id="run-7")
            assert "No. It has not been used" in operator.get("/ledger/conversation", id="later")
            assert "lookup → refund" in operator.get("/ledger/entry", number=2)
            assert "Reputation history" in operator.get("/pool")
            assert "Tool sequence" in operator.get("/pool/entry", id=ids["ToolCallPattern"])

            operator.post("/pool/vote", id=ids["ExpertSOP"], verdict="valid")
            voted = json.loads(units.get(ours.db, ids["ExpertSOP"], None).json)
            assert len(voted["metadata"]["validated_by"]) == 1
            theirs_page, our_page = (words(operator.get("/pool/entry", id=ids[kind])) for kind in sorted(ids))
            assert "you voted valid" in theirs_page and "Withdraw" not in theirs_page
            assert "Withdraw" in our_page and "Vote valid" not in our_page
            operator.post("/pool/vote", id=ids["ExpertSOP"], verdict="invalid")
            assert "1 vote against. you voted invalid" in words(
                operator.get("/pool/entry", id=ids["ExpertSOP"])
            )
            pause.set_paused(ours, True)
            answer = operator.client.post(
                "/console/pool/vote", data={"csrf": operator.csrf, "id": ids["ExpertSOP"], "verdict": "valid"}
            )
            assert answer.status_code == 409 and "paused" in answer.text
            pause.set_paused(ours, False)
            assert "was refused" in operator.post("/pool/withdraw", 400, id=ids["ExpertSOP"])
            assert "not counted as sent: 1 refused" in operator.get("")
            operator.post("/pool/withdraw", id=ids["ToolCallPattern"])
            assert [entry.type for entry in pool.entries(ours.db)] == ["ExpertSOP"]
