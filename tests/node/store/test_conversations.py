"""Which traces share a budget, and what stays with a conversation when its traces go."""

import gzip
import json
import random
from itertools import permutations

import pytest

from kp_node.audit.unit_history import history_of, history_of_subject
from kp_node.base.policy import Ceiling
from kp_node.boundary import budget
from kp_node.erasure.forgetting import forget
from kp_node.home import Home
from kp_node.store import doubts, releases, skills, units
from tests.builders import chat_log, install, kp_trace, store, write_lines
from tests.node.audit.records import train
from tests.node.gateway import PRIVATE, agent_spans, call_spans, dialogue, exchanges, rows
from tests.node.otlp.sending import budgets, configure, filed, send
from tests.programs import node, node_json
from tests.reference import recorded

pytestmark = pytest.mark.slow

LONG_OPENING = (
    "My parcel never came and nobody answers",
    "I am sorry to hear that. What is the order number?",
)


@pytest.fixture
def home(home):
    configure(home)
    install(home)
    return home


def load(home, *records, owner=None):
    store(home, *records, skill="support", owner=owner)


def usable(home):
    return len(budget.eligible(home.db, budget.Channel.GRADIENT, "support", 10**10).units)


def set_level(home, level, name="support"):
    skills.change(home.db, home.config.privacy, name, Ceiling(privacy_level=level))
    skills.apply_to_stored(home.db, home.config.privacy, name)


@pytest.mark.parametrize("shape", [rows, exchanges])
@pytest.mark.parametrize("provider_ids", [True, False])
def test_a_row_for_each_call_is_one_conversation_in_any_order(home, shape, provider_ids):
    for number, order in enumerate(permutations(range(4)), 1):
        opening = (f"{LONG_OPENING[0]} {number}", LONG_OPENING[1])
        records = shape(number, dialogue(number, opening=opening, provider_ids=provider_ids))
        for at in order:
            load(home, records[at])
        assert budgets(home) == usable(home) == number, order


@pytest.mark.parametrize("provider_ids", [True, False])
@pytest.mark.parametrize("labelled", [0, 9])
def test_one_private_row_keeps_all_ten_at_home(home, provider_ids, labelled):
    records = rows("c", dialogue("c", ["lookup"] * 9, provider_ids=provider_ids))
    records[labelled] |= PRIVATE
    load(home, *records)
    assert (budgets(home), usable(home)) == (1, 0)


def test_only_the_longest_row_is_learned_from(home):
    load(home, *rows("c", dialogue("c"))[::-1])
    [trace] = units.federated_traces(home.db, "support", 1)
    assert trace.x_conversation_id == "c-2"
    assert releases.trace_texts(home.db, "support", 1) == [trace.to_json()]


def test_later_rows_find_the_budget_spent(home):
    first, *later = rows("c", dialogue("c", provider_ids=False))
    load(home, first)
    train(home)
    load(home, *later)
    assert usable(home) == 0
    assert history_of(home, "c-2").affected


def test_call_ids_join_a_trimmed_history_across_senders_and_conversation_ids(home):
    messages = dialogue("c", ["lookup", "refund", "escalate"])
    load(home, {"id": "a", "session_id": "1", "messages": messages[:6]})
    load(home, {"id": "b", "session_id": "2", "messages": messages[:1] + messages[3:]}, owner="kp:agent:a")
    send(home, call_spans(1, messages)[0], skill="support")
    assert (len(filed(home)), budgets(home)) == (3, 1)


def test_requests_that_name_the_previous_response_are_one_conversation(home):
    ids = [None, *(f"resp_{number}" + "a1" * 20 for number in range(3))]
    requests = [
        {"model": "m", "input": f"Turn {at}", "previous_response_id": ids[at]}
        | {"response": {"id": ids[at + 1], "output": [{"role": "assistant", "content": "Yes"}]}}
        for at in range(3)
    ]
    load(home, requests[2], requests[0], requests[1])
    assert (len(filed(home)), budgets(home)) == (3, 1)


def test_a_welcome_before_the_first_request_is_no_opening(home):
    messages = [{"role": "assistant", "content": "Welcome!"}, *dialogue("c")]
    load(home, *exchanges("c", messages)[1:])
    send(home, *call_spans(1, [messages[0], *dialogue("d")])[1:], skill="support")
    assert budgets(home) == usable(home) == 2


def test_conversations_that_are_alike_or_identical_stay_apart(home):
    alike = [dialogue(name, request="I want a refund", provider_ids=False) for name in "abcc"]
    records = [row for number, messages in enumerate(alike) for row in rows(number, messages)]
    load(home, *random.Random(0).sample(records, len(records)))
    assert budgets(home) == usable(home) == 4


def test_the_examples_in_a_prompt_join_nothing(home):
    load(home, *({"id": name, "messages": dialogue("example") + dialogue(name, ())} for name in "abc"))
    assert budgets(home) == 3


def test_a_repeated_call_id_alone_joins_nothing(home):
    load(home, *({"id": name, "messages": dialogue("c", ["lookup"], f"Refund {name}")} for name in "ab"))
    assert budgets(home) == 2


@pytest.mark.parametrize("reverse", [False, True])
def test_a_private_row_that_two_conversations_may_continue_restricts_both(home, reverse):
    ours, theirs = (rows(name, dialogue(name, opening=LONG_OPENING)) for name in "ab")
    ours[0] |= PRIVATE
    load(home, *(ours + theirs)[:: -1 if reverse else 1])
    assert usable(home) == 0


def test_an_agent_has_no_hold_over_the_rows_of_another(home):
    records = rows("c", dialogue("c", provider_ids=False))
    load(home, records[0] | PRIVATE, owner="kp:agent:a")
    load(home, *records[1:], owner="kp:agent:b")
    assert usable(home) == 1


def test_calls_that_continue_a_greeting_are_private(home):
    load(home, *exchanges("c", dialogue("c", opening=("hi", "Hello"))))
    set_level(home, "federated")
    assert [level for _, level, _ in filed(home)] == ["federated", "private", "private", "private"]
    assert doubts.counts(home.db) == {"history": 3}


def test_twenty_chats_that_open_alike_keep_their_labels(home):
    chats = [call_spans(10 * at + 1, dialogue(at, opening=("hi", "Hello"))) for at in range(20)]
    labelled = [
        call_spans(10 * at + 1, dialogue(at, opening=("hi", "Hello")), {"kp.privacy_level": "private"})
        for at in range(10)
    ]
    send(home, *(spans[0] for spans in labelled + chats[10:]), skill="support")
    send(home, *(each for spans in chats for each in spans[1:]), skill="support")
    assert [level for _, level, _ in filed(home)] == ["private"] * 10 + ["federated"] * 10 + ["private"] * 20


def test_forgetting_one_row_erases_all(home):
    load(home, *rows("c", dialogue("c")), *rows("d", dialogue("d", provider_ids=False)), chat_log("other"))
    assert [forget(home, conversation_id=id_) for id_ in ("c-1", "d-0")] == [3, 3]


def test_the_rows_that_format_1_stored_are_joined(home):
    records = rows("c", dialogue("c", provider_ids=False))
    load(home, *(record | {"conversation_id": record["id"]} for record in records), chat_log("other"))
    assert budgets(home) == 4
    home.db.execute("DELETE FROM histories")
    home.db.execute("INSERT INTO facts VALUES ('unjoined_through', '4')")
    assert budgets(Home(home.path)) == 2


def test_recorded_runs_that_share_call_ids_and_openings_all_train(home):
    with gzip.open(recorded("runs/airline.jsonl.gz")) as lines:
        load(home, *(runs := list(map(json.loads, lines))))
    assert usable(home) == len(runs)


def test_an_erased_private_trace_stays_private_under_any_id(home):
    load(home, chat_log("one", **PRIVATE))
    forget(home, conversation_id="one")
    load(home, chat_log("two"), chat_log("three"))
    set_level(home, "federated")
    assert usable(home) == 0


@pytest.mark.parametrize(
    "erased, opens",
    [({}, True), ({"skill": None}, True), ({"level": "private"}, False), ({"skill": "payroll"}, False)],
)
def test_applying_a_skill_to_what_is_stored_lifts_only_its_own_restrictions(home, erased, opens):
    install(home, "payroll", "private")
    set_level(home, "private")
    store(home, kp_trace("1", x_conversation_id="c", **erased), kp_trace("2", x_conversation_id="c"))
    forget(home, unit_id="kp:trace:1")
    set_level(home, "federated")
    assert usable(home) == opens


def exported(home, *arguments):
    return [json.loads(line) for line in node(home.path, "export", *arguments).stdout.splitlines()]


def test_an_export_gives_another_node_nothing_to_spend(home, new_home):
    install(home, "payroll", "private")
    store(home, kp_trace("1"), kp_trace("2", skill="payroll"))
    records = exported(home)
    assert [record["metadata"]["privacy_level"] for record in records] == ["federated", "private"]
    install(other := new_home())
    store(other, *records)
    assert (usable(home), usable(other), history_of(other, "kp:trace:1").affected) == (1, 0, None)
    forget(home, unit_id="kp:trace:1")
    store(home, records[0])
    assert usable(home) == 1


def test_handing_over_moves_only_whole_unused_budgets(home, new_home):
    install(home, "payroll", "private")
    load(home, chat_log("spent", "One"))
    train(home)
    load(home, *rows("c", dialogue("c", provider_ids=False)), chat_log("mixed", "Two"))
    store(home, chat_log("mixed", "Three"), skill="payroll")
    install(other := new_home())
    store(other, *exported(home, "--hand-over", "--skill", "support"))
    assert (usable(home), budgets(other), usable(other)) == (0, 3, 1)
    assert not any("x_budget" in entry.json for entry in units.entries(other.db, None, "1"))


def test_the_audit_knows_a_conversation_by_each_of_its_traces(home):
    send(home, *call_spans(0xA1, dialogue("c")), skill="support")
    train(home)
    ids = [f"{0xA1:032x}", f"{0xA2:032X}", f"kp:trace:{0xA3:032x}"]
    assert [history_of(home, id_).affected for id_ in ids] == [True] * 3
    forget(home, unit_id=f"kp:trace:{0xA1:032x}")
    assert [history_of(home, id_).affected for id_ in ids] == [True] * 3


def test_the_audit_does_not_say_no_for_what_it_cannot_know(home):
    load(home, *rows("c", dialogue("jane@example.com", opening=("hi", "Hello"))))
    assert history_of(home, "jane@example.com").affected is False
    train(home)
    history = history_of(home, "jane@example.com")
    assert history.affected is None and "kp-node search" in history.notes[0]
    assert history_of(home, "c-0").affected is not False


def test_a_subject_is_audited_and_forgotten_in_all_its_conversations(home, tmp_path):
    logs = [
        *rows("a", dialogue("a")),
        chat_log("b", subject_id="jane"),
        chat_log("c", "Hi", subject_id="joe"),
    ]
    logs[1]["subject_id"] = "jane"
    node(home.path, "ingest", write_lines(tmp_path / "logs.jsonl", logs), "--skill", "support")
    send(home, *agent_spans(1, dialogue("d"), {"kp.subject": "jane"}), skill="support")
    assert history_of_subject(home, "jane").affected is False
    train(home)
    send(home, *agent_spans(2, dialogue("e"), {"user.id": "jane"}), assemble=False)
    assert node_json(home.path, "forget", "--subject", "jane") == {"erased": 5, "complete": True}
    assert (len(filed(home)), home.db.value("SELECT count(*) FROM span_traces")) == (1, 0)
    answer = node_json(home.path, "audit", "unit", "--subject", "jane")
    assert answer["affected"] and answer["epsilon_spent"] > 3 * 4
    assert node_json(home.path, "audit", "unit", "--subject", "nobody")["affected"] is None
    assert "nothing is stored" in node(home.path, "forget", "--subject", "nobody", status=1).stderr


@pytest.mark.parametrize("is_stored_first", [False, True])
def test_a_skill_can_give_each_subject_one_budget(home, is_stored_first):
    logs = [
        chat_log(at, f"Order {at}", subject_id=name) for at, name in enumerate(["jane", "jane", "joe", None])
    ]
    load(home, *logs[: 4 * is_stored_first])
    install(home, privacy_unit="subject")
    load(home, *logs[4 * is_stored_first :])
    assert (usable(home), doubts.counts(home.db)) == (2, {"subject": 1})
    train(home)
    load(home, chat_log("later", subject_id="jane"))
    assert usable(home) == 0
    assert history_of_subject(home, "jane").epsilon_spent == pytest.approx(4, abs=1e-3)


def test_loading_a_log_again_adds_its_subject(home):
    load(home, chat_log("a"))
    load(home, chat_log("a", subject_id="jane"))
    assert forget(home, subject_id="jane") == 1
