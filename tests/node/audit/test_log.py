import csv
import io
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kp_node.audit import entries, lines, streams, verification
from kp_node.audit.selection import Filter
from kp_node.boundary import ledger, outbox
from kp_node.boundary.messages import Vote
from kp_node.store import journal
from kp_proto.wire.pool_pb2 import Ballot
from tests.builders import chat_log, install, store
from tests.node.audit.records import POOL_ENTRY, append, cosign, door, receive, train, vote
from tests.programs import node, node_json

pytestmark = pytest.mark.slow

EVERYTHING = Filter()


@pytest.fixture
def trained(home):
    install(home)
    store(home, chat_log("a"), chat_log("b"), skill="support")
    train(home)
    return home


def streamed(write, home, wanted=EVERYTHING):
    write(home.db, wanted, text := io.StringIO())
    return text.getvalue()


def standing(home, **options):
    return [(line.numbers, line.state) for line in lines.page(home.db, EVERYTHING, **options).lines]


def test_a_cycle_is_one_line_with_its_whole_cost_even_around_other_messages(home):
    install(home)
    store(home, chat_log("a"), chat_log("b"), skill="support")
    train(home, between=lambda: vote(home))
    cycle, *votes = lines.page(home.db, EVERYTHING).lines
    assert (cycle.numbers, cycle.entries, cycle.conversations) == ("1-9", 5, 2)
    assert cycle.epsilon == pytest.approx(4, abs=1e-3) == entries.epsilon_spent(home.db)["support"]
    assert cycle.size == sum(entry["size"] for entry in entries.read_all(home.db) if "cycle" in entry)
    assert [(line.last, line.epsilon) for line in votes] == [(8, None), (6, None), (4, None), (2, None)]
    assert len(standing(home, fold=False)) == 9


def test_a_cycle_without_conversations_costs_nothing(home):
    install(home)
    train(home)
    assert lines.page(home.db, EVERYTHING).lines[0].epsilon == 0
    assert entries.epsilon_spent(home.db) == {}


@pytest.fixture(scope="module")
def tangled(new_home):
    """Cycles that overlap, over several blocks of the time index, under a clock that jumps back."""
    home, chance = new_home(), random.Random(5)
    with home.db.transaction():
        for number in range(2200):
            day = 1 + number // 100 if chance.random() > 0.002 else 1
            facts = {"time": f"2027-01-{day:02}T00:00:00.000Z", "skill": chance.choice("ab")}
            if chance.random() < 0.97:
                facts |= {"kind": "gradient", "cycle": str((number + chance.randrange(80)) // 100)}
            append(home, destination=chance.choice(["one:1", "Two:2"]), **facts)
    return home, list(entries.read_all(home.db))


days = st.none() | st.integers(1, 24).map("2027-01-{:02}".format)


@given(
    st.builds(
        Filter, days, days, *map(st.sampled_from, ([None, "a"], [None, "vote", "gradient"], [None, "tw"]))
    ),
    st.integers(15, 60),
)
def test_pages_and_streams_hold_each_matching_entry_once(tangled, wanted, limit):
    home, listed = tangled
    expected = [
        entry
        for entry in listed
        if (wanted.since or "") <= entry["time"] < (wanted.until or "9")
        and wanted.skill in (None, entry["skill"])
        and wanted.kind in (None, entry["kind"])
        and (not wanted.destination or entry["destination"] == "Two:2")
    ]
    assert json.loads(streamed(streams.write_json, home, wanted)) == expected
    groups = {}
    for entry in expected:
        key = (entry.get("cycle", entry["number"]), entry["skill"], entry["destination"])
        groups.setdefault(key, []).append(entry["number"])
    pages = [lines.page(home.db, wanted, limit=limit)]
    while pages[-1].older:
        pages.append(lines.page(home.db, wanted, limit=limit, before=pages[-1].older))
    assert [(line.last, line.first, line.entries) for page in pages for line in page.lines] == sorted(
        ((group[-1], group[0], len(group)) for group in groups.values()), reverse=True
    )


def test_totals_are_those_of_the_entries(trained):
    vote(trained)
    sizes = [entry["size"] for entry in entries.read_all(trained.db)]
    assert [(each.kind, each.skill, each.entries, each.size) for each in entries.totals(trained.db)] == [
        ("cycle_key", "support", 1, sizes[0]),
        ("gradient", "support", 4, sum(sizes[1:5])),
        ("vote", None, 1, sizes[5]),
    ]


def test_states_follow_the_evidence(trained):
    assert standing(trained) == [("1-5", "listed")]
    receive(trained, 1, 2, 3, 4)
    cosign(trained)
    assert standing(trained) == [("1-5", "cosigned")]
    receive(trained, 5)
    for valid in (True, False):
        outbox.post(trained, door(trained), Vote(Ballot(entry_id=POOL_ENTRY, valid=valid)))
    journal.record_refusal(trained.db, 6, "no such entry")
    receive(trained, append(trained, b"received"))
    assert standing(trained) == [
        ("8", "receipted"),
        ("7", "waiting"),
        ("6", "refused"),
        ("1-5", "cosigned, receipted"),
    ]


def test_a_checkpoint_of_lost_entries_does_not_vouch_for_their_successors(trained):
    cosign(trained)
    trained.db.execute("DELETE FROM ledger_bytes WHERE number = 5")
    trained.db.execute("DELETE FROM ledger WHERE number = 5")
    trained.db.execute("DELETE FROM ledger_tree WHERE height = 0 AND position = 4")
    append(trained)
    assert standing(trained)[0] == ("5", "listed")


@pytest.mark.parametrize(
    "damage",
    [
        "json_set(entry, '$.size', 1)",
        "json_set(entry, '$.charge', 'x')",
        "json_set(entry, '$.charge.rho', 4e18, '$.policy.delta', 0)",
        "json_set(entry, '$.charge.rho', 4000000000000000000)",
        "json_set(entry, '$.kind', json('[1]'), '$.time', 7)",
        "replace(entry, 'support', CAST(x'ff' AS TEXT))",
        "'[]'",
    ],
)
def test_a_damaged_entry_stands_out_and_hides_nothing(trained, damage):
    trained.db.execute(f"UPDATE ledger SET entry = {damage} WHERE number = 3")
    assert standing(trained) == [("1-5", "listed"), ("3", "at fault")]
    assert [entry["number"] for entry in json.loads(streamed(streams.write_json, trained))] == [1, 2, 3, 4, 5]
    assert streamed(streams.write_csv, trained, Filter(destination="coord")).count("at fault") == 1
    assert 3 in [fault["entry"] for fault in verification.verify(trained)["faults"]]


def test_summaries_decide_neither_what_is_listed_nor_the_verdict(trained):
    for summary in ("ledger_totals", "highest_spend"):
        trained.db.execute(f"DELETE FROM {summary}")
    assert lines.page(trained.db, Filter(kind="gradient")).lines[0].entries == 4
    assert verification.verify(trained)["ok"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r\n=1", '=",="'])
def test_a_formula_stays_text_in_csv(home, text):
    append(home, skill=text, destination=text)
    [row] = csv.DictReader(io.StringIO(streamed(streams.write_csv, home)))
    assert row["skill"] == row["destination"]
    assert row["skill"][0] in "'\\"
    assert row["skill"].endswith(text.strip())


def test_the_command(trained):
    vote(trained)
    table = node(trained.path, "audit", "log").stdout.splitlines()
    assert len(table) == 3
    assert all(words in table[1] for words in ("1-5", "4 masked model updates", "support", "4.00", "listed"))
    cut = node(trained.path, "audit", "log", "--unfold", "--limit", 2).stdout
    assert "round 4 of 4" in cut
    assert "--before 5" in cut
    assert len(node_json(trained.path, "audit", "log", "--limit", 1)) == ledger.size(trained.db)
    assert node_json(trained.path, "audit", "log", "--until", "2001-01-01") == []
    assert "choose from" in node(trained.path, "audit", "log", "--kind", "gradients", status=1).stderr
    assert [each["event"] for each in node_json(trained.path, "audit", "journal")] == [
        "policy",
        *["peer trusted"] * 2,
    ]
