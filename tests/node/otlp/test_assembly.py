"""Which skill, privacy, owner and run a trace gets."""

import json
from itertools import permutations

import pytest

from kp_node.base.policy import Ceiling
from kp_node.erasure.forgetting import forget
from kp_node.ingest import assembly
from kp_node.ingest.loading import ingest
from kp_node.store import doubts, outcomes, skills, spans
from tests.builders import install, kp_trace, store
from tests.node.otlp.sending import (
    ANN,
    BOB,
    body_of,
    budgets,
    calls,
    chat,
    configure,
    filed,
    results,
    root,
    send,
    settle,
    span,
    tool,
    traces,
)
from tests.pages import readable

pytestmark = pytest.mark.slow

FIRST = f"kp:trace:{1:032x}"
SHARED, PRIVATE = ("support", "federated", "org"), ("support", "private", "org")
RULE = '[[otlp.rules]]\nservice = "shop-*"\nagent = "desk"\nskill = "{}"\n'
CALL = {"type": "tool_call", "id": "call_w0eKlvnaE7S9GQJe", "name": "lookup"}
FOUND = {"type": "tool_call_response", "id": CALL["id"], "response": "found"}


def set_level(home, name, level):
    skills.change(home.db, home.config.privacy, name, Ceiling(privacy_level=level))


def said(trace):
    return [step.content for step in trace.steps]


def test_a_trace_waits_for_its_root(home):
    send(home, tool(1))
    assert (traces(home), spans.count_waiting(home.db)) == ([], 1)
    send(home, root(1, {"kp.skill": "support", "session.id": "c", "kp.success": False, "kp.confidence": 0.4}))
    [trace] = traces(home)
    assert (trace.id, trace.x_conversation_id, filed(home)) == (FIRST, "c", [SHARED])
    assert (trace.metadata.success, trace.outcome.confidence) == (False, 0.4)
    assert spans.count_waiting(home.db) == 0


def test_a_late_root_names_the_skill_but_loosens_nothing(home):
    configure(home, rootless=0)
    send(home, tool(1))
    assert filed(home)[0][:2] == (None, "private")
    send(home, root(1, {"kp.skill": "support"}))
    assert filed(home) == [PRIVATE]


@pytest.mark.parametrize(
    "labels",
    [
        {"kp.privacy_level": "private"},
        {"kp.privacy_level": "federatd"},
        {"kp.privacy_level": True},
        {"kp.privacy_level": ""},
        {"kp_privacyLevel": "PRIVATE"},
        {"traceloop.association.properties.kp.privacy_level": "private"},
        {"metadata": '{"kp.privacy_level": "private"}'},
        {"kp.skill": "unknown"},
    ],
)
def test_a_late_plain_span_tightens(home, labels):
    send(home, tool(1), root(1), skill="support")
    assert filed(home) == [SHARED]
    send(home, span(1, 9, labels), skill="support")
    send(home, tool(1, 3, attributes={"kp.privacy_level": "aggregated"}), skill="support")
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    assert filed(home) == [PRIVATE]
    assert len(calls(traces(home)[0])) == 2


def test_a_second_copy_of_a_span_tightens(home):
    send(home, tool(1), root(1), skill="support")
    send(home, tool(1, attributes={"kp.visibility": "private"}), skill="support")
    assert filed(home) == [("support", "federated", "private")]
    assert len(calls(traces(home)[0])) == 1


def test_rules_match_service_and_agent(home):
    configure(home, RULE.format("support"))
    for trace, (service, agent) in enumerate([("shop-eu", "desk"), ("shop-eu", "hr"), ("hr", "desk")], 1):
        send(home, tool(trace), root(trace, {"gen_ai.agent.name": agent}), resource={"service.name": service})
    assert [row[:2] for row in filed(home)] == [SHARED[:2], (None, "private"), (None, "private")]


@pytest.mark.parametrize("strict", range(3))
def test_attribute_key_and_rule_all_restrict(home, strict):
    named, keyed, ruled = names = ["named", "keyed", "ruled"]
    for name in names:
        install(home, name)
    configure(home, RULE.format(ruled))
    labels = {"kp.skill": named, "gen_ai.agent.name": "desk"}
    send(home, tool(1), root(1, labels), skill=keyed, resource={"service.name": "shop-eu"})
    assert filed(home) == [(named, "federated", "org")]
    set_level(home, names[strict], "private")
    assert filed(home) == [(named, "private", "org")]


def test_loosening_while_spans_wait_does_not_reach_them(home):
    set_level(home, "support", "private")
    send(home, tool(1), skill="support")
    send(home, tool(2), skill="new")
    send(home, tool(3), resource={"service.name": "shop-eu"})
    set_level(home, "support", "federated")
    install(home, "new")
    configure(home, RULE.format("support"))
    send(home, root(1), root(2))
    send(home, root(3, {"gen_ai.agent.name": "desk"}), resource={"service.name": "shop-eu"})
    send(home, tool(4), root(4), skill="support")
    assert [level for _, level, _ in filed(home)] == ["private", "private", "private", "federated"]


def test_one_agent_cannot_touch_the_trace_of_another(home):
    send(home, tool(1), skill="support")
    send(home, tool(1, 3, "planted", {"kp.privacy_level": "private"}), root(1), owner=BOB)
    forget(home, agent=BOB)
    send(home, root(1), skill="support")
    assert [call.tool.name for call in calls(traces(home)[0])] == ["lookup"]
    assert filed(home) == [SHARED]


def test_a_taken_id_blocks_nothing(home):
    store(home, kp_trace(f"{1:032x}"), owner=BOB)
    outcomes.report(home.db, home.keys, ANN, unit_id=FIRST, success=False)
    send(home, tool(1), root(1))
    taken, ours = traces(home)
    assert (taken.task.objective, budgets(home)) == ("Refund an order", 2)
    assert (taken.metadata.success, ours.metadata.success) == (True, False)
    assert ours.id == spans.unit_of_trace(home.db, ANN, f"{1:032x}") != FIRST


def test_a_reported_outcome_outlasts_a_late_span(home):
    send(home, tool(1), root(1))
    assert outcomes.report(home.db, home.keys, ANN, unit_id=FIRST, success=False) == 1
    send(home, tool(1, 3))
    assert traces(home)[0].metadata.success is False


@pytest.mark.parametrize("assembled", [True, False])
@pytest.mark.parametrize("which", [{"unit_id": FIRST}, {"agent": ANN}, {"conversation_id": "c"}])
def test_a_forgotten_trace_stays_forgotten(home, which, assembled):
    secret = tool(1, attributes={"gen_ai.tool.call.result": "zebra-crossing"})
    top = root(1, {"session.id": "c"})
    send(home, secret, top, assemble=assembled)
    forget(home, **which)
    assert len(send(home, secret, top, tool(1, 3))) == 3
    assert (traces(home), home.db.value("SELECT count(*) FROM spans")) == ([], 0)
    assert b"zebra-crossing" not in readable(home.db)


@pytest.mark.parametrize("rootless", [0, 300])
def test_a_root_that_names_a_forgotten_conversation_erases_its_trace(home, rootless):
    configure(home, rootless=rootless)
    send(home, tool(1, attributes={"gen_ai.tool.call.result": "zebra-crossing"}))
    forget(home, conversation_id="c")
    send(home, root(1, {"session.id": "c"}))
    assert (traces(home), spans.count_waiting(home.db)) == ([], 0)
    assert b"zebra-crossing" not in readable(home.db)


def test_a_trace_whose_root_may_be_in_a_damaged_file_is_private(home, tmp_path):
    (tmp_path / "a.pb").write_bytes(body_of(tool(1), tool(2), root(2)))
    (tmp_path / "b.pb").write_bytes(body_of(root(1, {"kp.privacy_level": "private"}))[:-3])
    assert ingest(home, [tmp_path / "a.pb", tmp_path / "b.pb"], "support", print).rejected == 1
    assert filed(home) == [PRIVATE, SHARED]


def test_plain_traces_leave_nothing(home):
    configure(home, rootless=0)
    plain = [span(1, 1, {"http.route": "/"}, parent=0), span(1, 2, {"db.system": "x"}), span(2, 2, {})]
    send(home, *plain, resource={"kp.skill": "support"})
    assert (traces(home), home.db.value("SELECT count(*) FROM span_traces")) == ([], 0)


def test_a_plain_root_keeps_its_label_for_work_that_follows_it(home):
    configure(home, rootless=0)
    send(home, span(1, 1, {"kp.privacy_level": "private"}, parent=0))
    send(home, tool(1), skill="support")
    assert filed(home) == [PRIVATE]


def test_conversations_that_open_alike_in_words_are_private_until_they_are_named(home):
    for trace, named in ((1, {}), (3, {"session.id": "c"})):
        later = chat(trace + 1, "Hi", "Hello", "Refund", "Done", start=20, attributes=named)
        send(home, chat(trace, "Hi", "Hello", start=0, attributes=named), later, skill="support")
    assert [len(said(trace)) for trace in traces(home)] == [2, 4, 4]
    assert filed(home) == [SHARED, PRIVATE, SHARED]
    assert doubts.counts(home.db) == {"history": 1}


def test_a_forked_conversation_has_one_budget(home):
    for number, order in enumerate(permutations(range(3)), 1):
        call, found = (part | {"id": f"{part['id']}{number}"} for part in (CALL, FOUND))
        chats = [
            chat(1, "Hi", call, start=0),
            *(chat(at, "Hi", call, found, f"{at}", start=at) for at in (20, 30)),
        ]
        for place in order:
            send(home, chats[place], owner=f"kp:agent:{number}")
        assert budgets(home) == number


def test_turns_with_roots_of_their_own_are_units_with_one_budget(home):
    send(home, chat(2, "Hi", CALL, start=0), tool(2, 5))
    send(home, chat(3, "Hi", CALL, FOUND, "Done", start=100), tool(3, 15))
    assert (len(traces(home)), budgets(home)) == (2, 1)


def test_the_examples_in_a_prompt_join_nothing(home):
    for trace in (1, 2, 3):
        send(home, chat(trace, "Example", CALL, FOUND, "Done", f"Order {trace}", "Paid", start=trace))
    assert (len(traces(home)), budgets(home)) == (3, 3)


def test_a_later_call_does_not_bring_back_a_forgotten_history(home):
    send(home, chat(1, "Hi", CALL, start=0, attributes={"kp.privacy_level": "private"}), skill="support")
    send(home, chat(2, "Hi", CALL, FOUND, "Done", start=10), skill="support")
    assert filed(home) == [PRIVATE]
    forget(home, unit_id=FIRST)
    send(home, chat(3, "Hi", CALL, FOUND, "Done", "Thanks", "Bye", start=20))
    assert (traces(home), home.db.value("SELECT count(*) FROM spans")) == ([], 0)


def test_two_instrumentors_give_each_call_once(home):
    call = {"type": "tool_call", "id": "call_1", "name": "lookup"}
    outer, inner = chat(2, "Hi", call, start=1), chat(2, "Hi", call, start=2)
    inner.span_id, inner.parent_span_id = b"12345678", outer.span_id
    send(home, outer, inner, tool(2, 3), tool(2, 4, parent=3, start=31))
    assert len(calls(traces(home)[0])) == 1


def test_an_oversized_run_is_cut_to_load_again(home):
    send(home, root(1), *(tool(1, at, attributes={"output.value": f"{at}" * 12_000_000}) for at in (2, 3, 4)))
    [trace] = traces(home)
    assert len(trace.to_json()) < 32 * 2**20
    assert [text[0] + text[-1] for text in results(trace)] == ["2…", "3…", "4…"]


def test_a_trace_that_cannot_be_converted_holds_up_no_other(home):
    for trace in (1, 2, 3):
        send(home, tool(trace), root(trace), assemble=False)
    home.db.execute("UPDATE spans SET json = ? WHERE trace = 2", (json.dumps({"kind": "?"}),))
    settle(home)
    assert (len(traces(home)), spans.count_waiting(home.db)) == (2, 2)


def test_a_failure_while_storing_leaves_the_spans_due(home, monkeypatch):
    def fail(*_):
        raise OSError

    send(home, tool(1), root(1), skill="support", assemble=False)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(assembly.spans_policy, "strictest_since", fail)
        settle(home)
    assert traces(home) == []
    settle(home)
    assert filed(home) == [SHARED]
