import random
import secrets
import shutil

import numpy as np
import pytest
from flwr.proto.fab_pb2 import GetFabRequest
from flwr.proto.fleet_pb2 import PullMessagesRequest, PushMessagesRequest

from kp_node.audit import decoding, entries, wording
from kp_node.boundary import budget, ledger, messages
from kp_node.boundary.accounting import RHO_UNIT, lifetime_rho
from kp_node.boundary.gate import Gate
from kp_node.home import Home
from kp_node.learning import noise
from kp_proto import masking
from kp_proto.errors import ForbiddenError
from kp_proto.wire import cycle_pb2 as wire
from kp_runtime.sqlite import sqlite3
from tests.builders import chat_log, install, kp_trace, store
from tests.node.boundary.scripted import SHAPE, Member, pinned, plan_of, round_of

pytestmark = pytest.mark.slow

PLAN = plan_of()
PEERS = pinned(PLAN)
ROUND_RHO = lifetime_rho(4.0, 1e-6) // PLAN.rounds


def copy_of(home, path):
    home.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return Home(shutil.copytree(home.path, path))


def sent_with_fixed_randomness(home, monkeypatch, weights=None):
    member = Member(home)
    monkeypatch.setattr(secrets, "token_bytes", random.Random(1).randbytes)
    key = member.ask(PLAN).key
    extra = {} if weights is None else {"weights": weights}
    return [key, *(member.ask(round_of(PLAN, [key, *PEERS], number, **extra)) for number in (1, 2))]


def last_charge(home):
    return list(entries.read_all(home.db))[-1]["charge"]


def test_private_traces_change_nothing_that_is_sent(new_member, tmp_path, monkeypatch):
    home = new_member()
    install(home, "payroll", level="private")
    changed, with_federated = copy_of(home, tmp_path / "changed"), copy_of(home, tmp_path / "federated")
    store(home, chat_log("a", "one secret"), skill="payroll")
    store(changed, *(chat_log(f"b{n}", "another", ["escalate"]) for n in range(9)), skill="payroll")
    store(changed, kp_trace("1", "private"), kp_trace("2", visibility="private"), kp_trace("3", skill=None))
    for each in (home, changed, with_federated):
        store(each, chat_log("late"), skill="support")
    store(with_federated, chat_log("one more"), skill="support")

    sent = sent_with_fixed_randomness(home, monkeypatch)
    assert sent_with_fixed_randomness(changed, monkeypatch) == sent
    assert sent_with_fixed_randomness(with_federated, monkeypatch) != sent


@pytest.mark.parametrize("scale", [0, 1, 9000])
def test_a_long_conversation_moves_what_is_sent_by_no_more_than_it_pays(
    new_member, tmp_path, monkeypatch, scale
):
    home = new_member()
    more = copy_of(home, tmp_path / "more")
    store(
        more, *(chat_log("long", f"turn {n}", ["escalate", "lookup"] * 30) for n in range(5)), skill="support"
    )
    weights = np.random.default_rng(0).uniform(-scale, scale, SHAPE.weight_count).astype("<f4").tobytes()
    without, with_it = (
        np.frombuffer(sent_with_fixed_randomness(each, monkeypatch, weights)[1].update.values, "<u8")
        for each in (home, more)
    )
    moved = np.linalg.norm((with_it - without).astype(np.int64))
    # The sum holds this node's noise and one pinned peer's.
    assert 0 < moved**2 / (2 * 2 * masking.SIGMA**2) <= last_charge(more)["rho"] * RHO_UNIT


def test_a_node_with_no_traces_answers_like_any_other(new_member):
    replies = []
    for member in (Member(new_member(0)), Member(new_member(50))):
        replies.append(member.ask(round_of(PLAN, member.join(PLAN))))
    assert replies[0].HasField("update")
    assert replies[0].ByteSize() == replies[1].ByteSize()


def test_a_unit_that_cannot_be_read_counts_as_zero(new_member):
    member = Member(new_member())
    member.home.db.execute("UPDATE bodies SET json = '{' WHERE seq = 2")
    assert member.ask(round_of(PLAN, member.join(PLAN))).HasField("update")
    assert member.spent() == [ROUND_RHO, 0, *[ROUND_RHO] * 3]


def test_a_conversation_that_can_add_nothing_pays_nothing(new_member):
    member = Member(new_member(1))
    store(member.home, chat_log("chat", tools=[]), chat_log("other", tools=["undeclared"]), skill="support")
    member.ask(round_of(PLAN, member.join(PLAN)))
    assert member.spent() == [ROUND_RHO, 0, 0]


def test_a_conversation_is_as_strict_as_its_strictest_trace(new_member):
    home = new_member(2)
    store(home, chat_log("run-0", "and now about my salary"))
    assert list(budget.eligible(home.db, budget.Channel.GRADIENT, "support", 1).units) == [2]


def test_a_conversation_has_one_budget_across_skills_at_its_smallest_epsilon(new_member):
    member = Member(new_member(2))
    install(member.home, "billing", epsilon=2.5)
    store(member.home, chat_log("run-0", "about my bill"), skill="billing")
    cohort = member.join(PLAN)
    for number in range(1, 5):
        member.ask(round_of(PLAN, cohort, number))
    assert member.spent() == [ROUND_RHO, 4 * ROUND_RHO]
    assert ROUND_RHO <= lifetime_rho(2.5, 1e-6) < 2 * ROUND_RHO


@pytest.mark.parametrize(
    "change",
    [
        lambda home: store(home, chat_log("run-0", "a private turn")),
        lambda home: home.db.execute("DELETE FROM units WHERE seq = 1"),
    ],
)
def test_a_unit_withdrawn_while_its_gradient_is_computed_is_left_out(new_member, change):
    member = Member(new_member())
    cohort = member.join(PLAN)
    member.before_gate = lambda: change(member.home)
    assert member.ask(round_of(PLAN, cohort)).HasField("update")
    assert member.spent() == [0, *[ROUND_RHO] * 4]
    assert last_charge(member.home)["units"] == 4


def test_epsilon_lowered_while_a_gradient_is_computed_is_honoured(new_member):
    member = Member(new_member())
    cohort = member.join(PLAN)
    member.before_gate = lambda: (member.home.path / "node.toml").write_text("[privacy]\nepsilon = 1")
    member.ask(round_of(PLAN, cohort))
    assert member.spent() == [lifetime_rho(1.0, 1e-6) // 4] * 5


def test_node_toml_tightened_while_a_gradient_is_computed_stops_it(new_member):
    member = Member(new_member())
    cohort = member.join(PLAN)
    member.before_gate = lambda: (member.home.path / "node.toml").write_text(
        'privacy.privacy_level = "private"'
    )
    assert member.ask(round_of(PLAN, cohort)).refusal == wire.REFUSAL_POLICY
    assert member.spent() == [0] * 5


def test_a_failure_leaves_as_a_fixed_code(new_member, monkeypatch):
    member = Member(new_member())
    cohort = member.join(PLAN)
    monkeypatch.setattr(noise, "draw", lambda _: int("a customer's secret"))
    assert member.ask(round_of(PLAN, cohort)) == wire.Reply(refusal=wire.REFUSAL_INTERNAL)


def test_a_message_that_cannot_be_listed_is_not_charged_or_sent(new_member):
    member = Member(new_member())
    cohort = member.join(PLAN)
    member.home.db.execute(
        "CREATE TRIGGER full BEFORE INSERT ON ledger_tree BEGIN SELECT RAISE(FAIL, 'full'); END"
    )
    with pytest.raises(sqlite3.Error):
        member.ask(round_of(PLAN, cohort))
    assert (member.spent(), ledger.size(member.home.db)) == ([0] * 5, 1)


@pytest.mark.parametrize(
    "request_", [PushMessagesRequest(), GetFabRequest(), PullMessagesRequest(message_ids=["x"])]
)
def test_only_listed_bytes_and_fixed_polls_reach_a_socket(home, request_):
    with pytest.raises(ForbiddenError):
        Gate(home, "coordinator:1").release(request_, request_.SerializeToString())


def test_only_messages_from_the_closed_list_are_admitted(home):
    with pytest.raises(ForbiddenError):
        Gate(home, "coordinator:1").admit(kp_trace())


def test_a_subclass_cannot_pass_for_a_listed_message(home):
    class Chatty(messages.Refusal):
        def payload(self):
            return b"a customer's name"

    with pytest.raises(ForbiddenError):
        Gate(home, "coordinator:1").admit(Chatty(wire.REFUSAL_POLICY))


def test_the_audit_can_describe_and_decode_every_kind():
    assert messages.KINDS.keys() <= decoding._DECODERS.keys() & wording.KINDS.keys()


def test_a_gradient_that_waited_is_not_sent_once_its_skill_is_private(new_member):
    member = Member(new_member())
    reply = member.ask(round_of(PLAN, member.join(PLAN)))
    member.gate.release(reply, reply.SerializeToString())
    (member.home.path / "node.toml").write_text('privacy.privacy_level = "private"')
    with pytest.raises(ForbiddenError, match="no federated skill"):
        member.gate.release(reply, reply.SerializeToString())


def test_polls_are_counted_and_not_listed(home):
    for _ in range(3):
        Gate(home, "coordinator:1").release(PullMessagesRequest(), b"")
    assert (entries.poll_counts(home.db), ledger.size(home.db)) == ({"poll": 3}, 0)
