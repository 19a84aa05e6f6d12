"""Showing that nobody changed the journal.

Its hashes show a changed entry. The anchor is the latest hash, kept outside the database under a keyed hash,
and shows a journal that was cut short or written afresh. Someone who holds the node's keys can forge both,
which only a copy elsewhere shows: the daemon logs each entry with its hash.
"""

from dataclasses import dataclass, field

from kp_node.base.keys import Keys
from kp_node.store import journal
from kp_runtime.database import Database
from kp_runtime.files import write_private

ANCHOR = "journal.anchor"


@dataclass
class JournalVerdict:
    entries: int = 0
    fault: str | None = None
    notices: list[str] = field(default_factory=list)


def advance_anchor(db: Database, keys: Keys) -> None:
    """Anchor the journal, unless that would cover up a fault. Call it outside any transaction."""
    if _read_anchor(db) == _anchor_for(keys, *journal.head(db)):
        return
    if not db.path.with_name(ANCHOR).exists():
        journal.record(db, "journal anchored", "there was no anchor", {})
    with db.transaction():  # so that two processes cannot move it backwards
        anchor = _read_anchor(db)
        if anchor is None or _reaches(db, keys, anchor):
            write_anchor(db, keys)


def verify_journal(db: Database, keys: Keys) -> JournalVerdict:
    verdict, anchor, expected, hashed = JournalVerdict(), _read_anchor(db), b"", False
    for entry in journal.after(db, 0):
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
        elif entry.event == "journal anchored":
            verdict.notices.append(
                f"the journal had no anchor at {entry.time}, as is usual after an upgrade or a restore"
            )
        verdict.entries += 1
    if anchor is None:
        verdict.notices.append(
            "the journal has no anchor yet, as is usual just after an upgrade or a restore"
        )
    elif not _reaches(db, keys, anchor):
        verdict.fault = verdict.fault or "the journal no longer holds the entries that were last anchored"
    return verdict


def resolve_journal(db: Database, keys: Keys) -> bool:
    """Go on after a fault, which stays on record. Returns whether there was one."""
    if fault := verify_journal(db, keys).fault:
        journal.record(db, "journal resolved", fault, {})
        with db.transaction():
            write_anchor(db, keys)
    return fault is not None


def _reaches(db: Database, keys: Keys, anchor: str) -> bool:
    number = anchor.partition(" ")[0]
    found = list(journal.after(db, int(number) - 1, 1)) if number.isdecimal() and len(number) < 19 else []
    return anchor == _anchor_for(keys, 0, b"") or any(
        anchor == _anchor_for(keys, entry.number, entry.hash or b"") for entry in found
    )


def _anchor_for(keys: Keys, number: int, hash_: bytes) -> str:
    head = f"{number} {hash_.hex()}"
    return f"{head} {keys.privacy_unit_key('journal anchor', head).hex()}\n"


def _read_anchor(db: Database) -> str | None:
    path = db.path.with_name(ANCHOR)
    return path.read_text(encoding="ascii", errors="replace") if path.exists() else None


def write_anchor(db: Database, keys: Keys) -> None:
    write_private(db.path.with_name(ANCHOR), _anchor_for(keys, *journal.head(db)).encode())
