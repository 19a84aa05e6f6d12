"""Nothing renews a budget, whatever is replaced, merged or erased."""

import json
import random
from collections import Counter

import pytest

from kp_node.boundary import budget, ledger
from kp_node.erasure.forgetting import forget
from kp_node.ingest import arrivals
from kp_node.ingest.arrivals import Result
from kp_node.intake.files import unit_of
from kp_node.store import outcomes, privacy_units, units
from tests.builders import chat_log, install, kp_trace, store

pytestmark = pytest.mark.slow

A, B = "kp:agent:a", "kp:agent:b"
GRADIENT = budget.Channel.GRADIENT


@pytest.fixture
def home(home):
    install(home)
    return home


def send(home, id_, conversation=None, owner=A, text=None, **more):
    record = kp_trace(id_, x_conversation_id=conversation, task={"objective": text or f"task {id_}"}, **more)
    [result] = arrivals.add(home, [unit_of(record)], owner=owner, replace=True)
    return result


def charge(home, rho, roster=None):
    roster = roster or budget.eligible(home.db, GRADIENT, "support", rho)
    with home.db.transaction():
        budget.charge(home.db, roster, GRADIENT, "support", rho)
        ledger.append(home.db, {"charge": {"rho": rho, "commitment": roster.commitment}}, b"bytes")


def budget_of(home, id_, column="spent"):
    query = f"SELECT {column} FROM privacy_units p JOIN units ON privacy_unit = p.id WHERE units.id = ?"
    return home.db.value(query, (f"kp:trace:{id_}",))


@pytest.mark.parametrize("sender", [A, B, None])
@pytest.mark.parametrize("first", [None, "c"])
@pytest.mark.parametrize("second", [None, "c", "d"])
def test_an_erased_trace_comes_back_with_its_spend(home, first, second, sender):
    send(home, 1, first)
    charge(home, 5)
    forget(home, unit_id="kp:trace:1")
    assert send(home, 1, second, sender, "edited") is Result.STORED
    assert budget_of(home, 1) == 5


def test_an_erased_chat_log_comes_back_with_its_spend_under_any_id(home):
    store(home, chat_log("one"), skill="support")
    charge(home, 5)
    forget(home, conversation_id="one")
    store(
        home,
        chat_log("one", conversation_id="other"),
        chat_log("two"),
        chat_log("three", "Other words"),
        skill="support",
    )
    query = "SELECT spent FROM privacy_units p JOIN units ON privacy_unit = p.id ORDER BY seq"
    assert home.db.execute(query).fetchall() == [(5,), (5,), (0,)]


def test_merged_units_add_their_spend_and_take_the_smaller_limits(home):
    install(home, "strict", epsilon=1, delta=1e-8)
    send(home, 1, "c")
    charge(home, 5)
    send(home, 2, "d")
    charge(home, 2)
    send(home, 3, "d", skill="strict")
    assert send(home, 1, "d") is Result.REPLACED
    send(home, 4, "c")
    send(home, 5, "d")
    assert {budget_of(home, n, "json_array(p.id, spent, epsilon, delta)") for n in range(1, 6)} == {
        "[1,9,1.0,1.0e-08]"
    }
    forget(home, agent=A)
    assert (
        privacy_units.of_conversation(home.db, home.keys, "c")
        == privacy_units.of_conversation(home.db, home.keys, "d")
        == 1
    )
    assert privacy_units.of_trace(home.db, home.keys, "kp:trace:2") == [1]


@pytest.mark.parametrize(
    "change",
    [
        lambda home: send(home, 1, "c", text="more"),
        lambda home: send(home, 2, "c", text="joins"),
        lambda home: send(home, 1, "c", level="private"),
        lambda home: outcomes.report(home.db, home.keys, A, conversation_id="c", success=False),
        lambda home: forget(home, unit_id="kp:trace:1"),
    ],
)
def test_a_change_drops_the_unit_from_a_cycle_in_progress(home, change):
    send(home, 1, "c")
    send(home, 3, "c")
    send(home, 2)
    roster = budget.Roster({1: budget.eligible(home.db, GRADIENT, "support", 1).units[1]})
    change(home)
    with pytest.raises(budget.StaleError):
        charge(home, 1, roster)


@pytest.mark.parametrize(
    "first, second", [({"skill": None}, {}), ({"level": "private"}, {}), ({}, {"skill": None})]
)
def test_a_replacement_never_loosens(home, first, second):
    send(home, 1, **first)
    assert send(home, 1, text="more", **second) is Result.REPLACED
    entry = units.get(home.db, "kp:trace:1", A)
    assert (entry.privacy_level, entry.skill) == ("private", "support")
    assert [tuple(row.values()) for row in units.count_by_level(home.db)] == [("support", "private", 1)]


def test_an_agent_gains_no_hold_over_anothers_units(home):
    send(home, 1, "c")
    send(home, 2, "c")
    charge(home, 5)
    assert send(home, 1, "d", B, level="private") is Result.CONFLICT
    forget(home, unit_id="kp:trace:2")
    send(home, 3, "d", B)
    charge(home, 1)
    send(home, 2, "d", B, level="private")
    assert (budget_of(home, 1), budget_of(home, 2)) == (6, 7)
    assert list(budget.eligible(home.db, GRADIENT, "support", 1).units) == [
        privacy_units.of_conversation(home.db, home.keys, "c")
    ]
    send(home, 3, "c", B)
    assert forget(home, conversation_id="d") == 1
    assert units.get(home.db, "kp:trace:1", A)


def test_an_auditor_can_work_out_every_spend(home):
    draw = random.Random(3)
    for _ in range(150):
        id_, owner = draw.randrange(25), draw.choice([A, B])
        send(home, id_, draw.choice([None, f"c{draw.randrange(40)}"]), owner)
        if draw.random() < 0.3:
            charge(home, draw.randrange(1, 9))
        if draw.random() < 0.3:
            forget(home, unit_id=f"kp:trace:{id_}")
    db, spent = home.db, Counter()
    for number in range(ledger.size(db) + 1):
        if entry := db.value("SELECT entry FROM ledger WHERE number = ?", (number,)):
            paid = json.loads(entry)["charge"]
            query = "SELECT privacy_unit FROM roster_units JOIN rosters ON roster = id WHERE commitment = ?"
            spent.update({unit: paid["rho"] for (unit,) in db.execute(query, (paid["commitment"],))})
        query = "SELECT source, target FROM spend_transfers WHERE after_entry = ? ORDER BY number"
        for source, target in db.execute(query, (number,)):
            spent[target] += spent[source]
    assert db.value("SELECT count(*) FROM spend_transfers") > 20
    assert spent == Counter(dict(db.execute("SELECT id, spent FROM privacy_units").fetchall()))


def test_erasure_takes_the_bytes_of_the_entries_that_held_the_unit(home):
    send(home, 1, "c")
    send(home, 2, "d")
    for unit in (1, 2):
        charge(home, 1, budget.Roster({unit: 0}))
    send(home, 3)
    charge(home, 1, budget.Roster({3: 0}))
    send(home, 2, "c")
    root = ledger.root(home.db)
    forget(home, unit_id="kp:trace:2")
    assert home.db.execute("SELECT number FROM ledger_bytes").fetchall() == [(3,)]
    assert (ledger.root(home.db), budget_of(home, 1)) == (root, 2)
