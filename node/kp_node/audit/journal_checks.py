"""Showing that nobody changed the journal.

Its hashes show a changed entry. The anchor is the latest hash, kept outside the database under a keyed hash,
and shows a journal that was cut short or written afresh. Someone who holds the node's keys can forge both,
which only a copy elsewhere shows: the daemon logs each entry with its hash.
"""

from dataclasses import dataclass, field

from kp_node.home import Home
from kp_node.store import journal
from kp_runtime.files import write_private

ANCHOR = "journal.anchor"


@dataclass
class JournalVerdict:
    entries: int = 0
    fault: str | None = None
    notices: list[str] = field(default_factory=list)


def advance_anchor(home: Home) -> None:
    """Anchor the journal, unless that would cover up a fault. Call it outside any transaction."""
    if _read_anchor(home) == _anchor_for(home, *journal.head(home.db)):
        return
    if not (home.path / ANCHOR).exists():
        journal.record(home.db, "journal anchored", "there was no anchor", {})
    with home.db.transaction():  # so that two processes cannot move it backwards
        anchor = _read_anchor(home)
        if anchor is None or _reaches(home, anchor):
            _write_anchor(home)


def verify_journal(home: Home) -> JournalVerdict:
    verdict, anchor, expected, hashed = JournalVerdict(), _read_anchor(home), b"", False
    for entry in journal.after(home.db, 0):
        expected = journal.next_hash(expected, entry)
        hashed |= entry.hash is not None
        if hashed and entry.hash != expected:
            verdict.fault = (
                verdict.fault or f"entry {entry.number} of the journal, or one before it, was changed"
            )
            expected = entry.hash or expected
        if entry.event == "journal resolved":
            verdict.fault = None
            verdict.notices.append(f"at {entry.time}, {entry.actor} went on although {entry.subject}")
        elif entry.event == "journal anchored" and entry.number > 1:
            verdict.notices.append(
                f"the journal had no anchor at {entry.time}, as is usual after an upgrade or a restore"
            )
        verdict.entries += 1
    if anchor is not None and not _reaches(home, anchor):
        verdict.fault = verdict.fault or "the journal no longer holds the entries that were last anchored"
    return verdict


def resolve_journal(home: Home) -> bool:
    """Go on after a fault, which stays on record. Returns whether there was one."""
    if fault := verify_journal(home).fault:
        journal.record(home.db, "journal resolved", fault, {})
        with home.db.transaction():
            _write_anchor(home)
    return fault is not None


def _reaches(home: Home, anchor: str) -> bool:
    number = anchor.partition(" ")[0]
    found = (
        list(journal.after(home.db, int(number) - 1, 1)) if number.isdecimal() and len(number) < 19 else []
    )
    return any(anchor == _anchor_for(home, entry.number, entry.hash or b"") for entry in found)


def _anchor_for(home: Home, number: int, hash_: bytes) -> str:
    head = f"{number} {hash_.hex()}"
    return f"{head} {home.keys.privacy_unit_key('journal anchor', head).hex()}\n"


def _read_anchor(home: Home) -> str | None:
    path = home.path / ANCHOR
    return path.read_text(encoding="ascii", errors="replace") if path.exists() else None


def _write_anchor(home: Home) -> None:
    write_private(home.path / ANCHOR, _anchor_for(home, *journal.head(home.db)).encode())
