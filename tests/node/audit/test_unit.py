from datetime import UTC, datetime

import pytest

from kp_node.audit import entries
from kp_node.audit.unit_history import history_of
from kp_node.boundary import anchor
from kp_node.erasure import forgetting
from kp_node.sharing import releases
from kp_node.store import units
from kp_runtime import cipher, database_key
from tests.builders import chat_log, install, kp_trace, sop, store
from tests.node.audit.records import approve, contribute, door, train
from tests.programs import node, node_json


def numbers(home, id_):
    return [line.numbers for line in history_of(home, id_).lines]


def test_any_of_a_conversations_ids_finds_it_and_erasure_keeps_the_answer(home):
    install(home)
    store(home, chat_log("log", conversation_id="talk"), skill="support")
    [unit_id] = units.from_log(home.db, "log")
    assert "not been used yet" in history_of(home, "talk").answer
    train(home)
    store(home, chat_log("later"), skill="support")
    for id_ in ("talk", "log", unit_id, " talk\n"):
        history = history_of(home, id_)
        assert (history.affected, numbers(home, id_)) == (True, ["2-5"])
        assert history.epsilon_spent == history.lines[0].epsilon == pytest.approx(4, abs=1e-3)
    assert history_of(home, "later").affected is False

    forgetting.forget(home, conversation_id="talk")
    assert numbers(home, "talk") == numbers(home, unit_id) == numbers(home, "log") == ["2-5"]
    assert "erased" in history_of(home, "talk").notes[0]
    assert entries.epsilon_spent(home.db)["support"] == pytest.approx(4, abs=1e-3)


def test_a_conversation_that_drops_out_is_named_only_for_its_rounds(home):
    install(home)
    store(home, chat_log("stays"), chat_log("goes"), skill="support")
    steps = iter([None, None, "goes", None])
    train(home, between=lambda: (id_ := next(steps)) and forgetting.forget(home, conversation_id=id_))
    assert (numbers(home, "goes"), numbers(home, "stays")) == (["2-3"], ["2-5"])
    assert 0 < history_of(home, "goes").epsilon_spent < 3


def test_merged_conversations_answer_for_each_other(home):
    install(home)
    store(home, kp_trace("1", "federated"), kp_trace("2", "federated", x_conversation_id="talk"))
    train(home)
    forgetting.forget(home, unit_id="kp:trace:1")
    store(home, kp_trace("1", "federated", x_conversation_id="talk"))
    history = history_of(home, "talk")
    assert numbers(home, "talk") == numbers(home, "kp:trace:1") == ["2-5"]
    assert history.epsilon_spent == entries.epsilon_spent(home.db)["support"] > 5
    assert any("another id" in note for note in history.notes)


def test_a_trace_that_comes_back_under_a_new_id_brings_its_past(home):
    install(home)
    store(home, chat_log("old"), skill="support")
    train(home, answered=2)
    forgetting.forget(home, conversation_id="old")
    store(home, chat_log("new"), skill="support")
    assert numbers(home, "new") == ["2-3"]


def test_each_no_says_why(home):
    install(home)
    install(home, "internal", level="aggregated", visibility="org")
    store(home, kp_trace("1", "private"), kp_trace("2", skill="internal"), kp_trace("3", "federated"))
    store(home, sop("1", "private"), skill="internal")
    assert "Nothing from any trace" in history_of(home, "nobody").answer
    forgetting.forget(home, unit_id="kp:trace:3")
    train(home)
    reasons = {
        "trace:1": "is private",
        "trace:2": "let nothing",
        "trace:3": "erased before",
        "sop:1": "cannot",
    }
    for id_, reason in reasons.items():
        history = history_of(home, f"kp:{id_}")
        assert (history.affected, history.lines) == (False, [])
        assert reason in history.answer


def test_a_break_in_the_record_is_never_answered_with_no(home):
    install(home)
    store(home, chat_log("used"), skill="support")
    train(home)
    store(home, chat_log("unused"), sop(), skill="support")
    anchor.open_epoch(home, "a restore")
    assert [history_of(home, id_).affected for id_ in ("used", "unused", "kp:sop:1", "x")] == [
        True,
        *[None] * 3,
    ]
    assert "because of a restore" in history_of(home, "unused").notes[0]


@pytest.mark.slow
def test_patterns_and_authored_units(home):
    install(home, level="aggregated", visibility="network")
    store(home, chat_log("talk"), sop(), skill="support")
    assert "No operator has approved" in history_of(home, "kp:sop:1").answer
    approve(home, "kp:sop:1")
    assert "next release" in history_of(home, "kp:sop:1").answer
    number = contribute(home)
    assert history_of(home, "kp:sop:1").affected is None
    home.db.execute("DELETE FROM outbox")
    assert (history_of(home, "kp:sop:1").affected, numbers(home, "kp:sop:1")) == (True, ["1"])

    forgetting.forget(home, unit_id="kp:sop:1")
    assert history_of(home, "kp:sop:1").affected is None
    assert numbers(home, entries.read(home.db, number)[0]["entry"]) == ["1"]

    releases.release(home, door(home), "support", datetime.now(UTC))
    assert node(home.path, "audit", "unit", "talk").stdout.startswith(
        "Yes. It took part in 1 noised message,"
    )
    assert node_json(home.path, "audit", "unit", "talk")["lines"][0]["kind"] == "patterns"


def test_an_older_database_is_not_answered_with_no(home, tmp_path):
    install(home)
    store(home, chat_log("talk"), skill="support")
    (tmp_path / "older").touch()
    older = cipher.connect(tmp_path / "older", *database_key.read(home.db.keys))
    home.db.sql.conn.backup(older)
    train(home)
    anchor.advance(home)
    older.backup(home.db.sql.conn)
    history = history_of(home, "talk")
    assert (history.affected, history.lines) == (None, [])
    assert "cannot be relied on" in history.notes[0]
