"""A changed journal shows."""

from functools import reduce

import pytest

from kp_node.audit.resolving import resolve
from kp_node.audit.verdicts import present_verdict
from kp_node.audit.verification import verify
from kp_node.store import journal
from kp_node.store.journal_checks import ANCHOR, advance_anchor


@pytest.fixture
def home(home):
    for name in "abcd":
        journal.record(home.db, "peer trusted", name, {})
    advance_anchor(home.db, home.keys)
    assert verify(home)["ok"] and verify(home)["notices"] == []
    return home


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "UPDATE journal SET actor = 'user:someone' WHERE subject = 'b'",
        "UPDATE journal SET time = '2020' WHERE subject = 'd'",
        "DELETE FROM journal WHERE subject = 'b'",
        "DELETE FROM journal WHERE subject = 'd'",
        "DELETE FROM journal",
        "UPDATE journal SET hash = NULL",
    ],
)
def test_a_change_is_found_after_more_entries_and_stays_on_record(home, change):
    home.db.execute(change)
    journal.record(home.db, "paused", "sharing", {})
    advance_anchor(home.db, home.keys)
    result = verify(home)
    assert not result["ok"] and "journal" in result["journal_fault"] and result["stopped"] is None
    assert present_verdict(home).state == "Fault found"

    assert resolve(home.path) is False
    assert present_verdict(home).state == "Fault resolved"
    result = verify(home)
    assert result["ok"] and "went on although" in result["notices"][0]


def test_hashes_made_afresh_do_not_reach_the_anchor(home):
    home.db.execute("UPDATE journal SET subject = 'z' WHERE subject = 'a'")
    entries = list(journal.after(home.db, 0))
    for count, entry in enumerate(entries, 1):
        forged = reduce(journal.next_hash, entries[:count], b"")
        home.db.execute("UPDATE journal SET hash = ? WHERE number = ?", (forged, entry.number))
    assert "last anchored" in verify(home)["journal_fault"]


def test_a_deleted_anchor_is_reported_before_and_after_it_is_made_again(home):
    (home.path / ANCHOR).unlink()
    assert "no anchor" in verify(home)["notices"][0]
    advance_anchor(home.db, home.keys)
    assert "no anchor" in verify(home)["notices"][0]
