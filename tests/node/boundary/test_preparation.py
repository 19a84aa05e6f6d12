"""Features made ahead of a cycle follow the store, and neither an offer nor a reply's time shows them."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kp_node.boundary import pacing, preparation
from kp_node.erasure.forgetting import forget
from kp_node.learning.recipe import Recipe
from kp_node.learning.training_set import TrainingSet
from kp_node.store import units
from tests.builders import chat_log, install, kp_trace, store
from tests.node.boundary.scripted import SHAPE, Member, plan_of, round_of

PLAN = plan_of()


@pytest.fixture
def member(new_member):
    return Member(new_member())


@pytest.fixture
def read(monkeypatch):
    """The conversations whose traces have been read."""
    seen, real = [], units.federated_traces
    monkeypatch.setattr(
        units, "federated_traces", lambda db, skill, unit: seen.append(unit) or real(db, skill, unit)
    )
    return seen


def held(member):
    return member.preparations.of(Recipe.of(member.home, "support")).data


@pytest.mark.slow
def test_an_offer_reads_no_conversation(member):
    statements = []
    member.home.db.sql.conn.set_trace_callback(statements.append)
    assert member.ask(PLAN).HasField("key")
    assert statements and not [each for each in statements if "privacy_unit" in each or "bodies" in each]


def test_a_prepared_cycle_reads_only_what_arrived_since(member, read):
    assert member.preparations.advance()
    assert read == [1, 2, 3, 4, 5]
    store(member.home, chat_log("late"), kp_trace(x_conversation_id="run-1"), skill="support")
    cohort = member.join(PLAN)
    member.ask(round_of(PLAN, cohort))
    assert read[5:] == [2, 6]
    assert all(member.spent())


def test_a_set_made_in_pieces_gives_the_sum_of_one_made_at_once(member, monkeypatch):
    home = member.home
    monkeypatch.setattr(preparation, "_BATCH", 2)
    for number in range(6):
        calls = ["escalate", "lookup", "refund"][: 1 + number % 3]
        store(home, chat_log(f"more-{number}", f"Question {number}", calls), skill="support")
        store(home, kp_trace(number, x_conversation_id=f"run-{number // 2}"), skill="support")
        member.preparations.advance()
    forget(home, conversation_id="run-4")
    while not member.preparations.advance():
        pass
    pieces = held(member)
    whole = TrainingSet.read(home, Recipe.of(home, "support"), dict(sorted(pieces.revisions.items())))
    assert len(pieces.contributors()) == 10
    for roster in (pieces.revisions, {2, 7}):
        sums = (each.clipped_sum(SHAPE.initial(), roster) for each in (pieces, whole))
        np.testing.assert_array_equal(*sums)


def test_features_go_when_a_conversation_is_erased_tightened_or_spent(member):
    member.preparations.advance()
    forget(member.home, conversation_id="run-0")
    store(member.home, kp_trace(level="private", x_conversation_id="run-1"))
    member.preparations.advance()
    assert list(held(member).contributors()) == [3, 4, 5]
    cohort = member.join(PLAN)
    for number in range(1, PLAN.rounds + 1):
        member.ask(round_of(PLAN, cohort, number))
    member.preparations.advance()
    assert not held(member).contributors()


@pytest.mark.parametrize("settings", [{"level": "private"}, {"tools": ("find", "pay_back", "hand_over")}])
def test_nothing_is_kept_for_a_skill_that_would_not_train(member, settings):
    member.preparations.advance()
    install(member.home, **settings)
    member.preparations.advance()
    assert not member.preparations._by_skill


def test_the_first_round_is_not_due_before_new_features_are(member):
    member.ask(round_of(PLAN, member.join(PLAN)))
    assert member.due >= member.preparations.of(Recipe.of(member.home, "support")).ready_at > 0


def paced(durations):
    """How long each round seems to take."""
    pace, seen = pacing.RoundPace(), []
    with pytest.MonkeyPatch.context() as patch:
        for taken in durations:
            patch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda taken=taken: taken))
            seen.append(pace.due(0))
    return seen


@given(st.lists(st.floats(0.025, 100), min_size=1))
def test_a_round_is_never_due_early_nor_twice_as_late(durations):
    assert all(
        taken * 0.999999 <= seen < 2 * taken for taken, seen in zip(durations, paced(durations), strict=True)
    )


@given(st.floats(0.001, 100), st.lists(st.floats(1, 1.29)))
def test_rounds_that_vary_a_little_all_seem_to_take_the_same_time(fastest, factors):
    assert len(set(paced([fastest, *(fastest * factor for factor in factors)]))) == 1
