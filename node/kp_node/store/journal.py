"""A local record of who decided or read what. It never leaves.

Each entry's hash covers the one before it, so a changed or missing entry shows. The journal outlives erasure,
so an entry never holds a trace's text or id.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from kp_node.base import actors
from kp_node.base.keys import Keys
from kp_node.store.events import Event
from kp_proto.clock import timestamp
from kp_runtime.database import Database

_COLUMNS = "number, time, actor, event, subject, ledger_entry, detail, hash"


@dataclass(frozen=True)
class JournalEntry:
    number: int
    time: str
    actor: str | None
    """None in an entry from format 1."""
    event: Event
    subject: str
    ledger_entry: int | None
    detail_json: str
    hash: bytes | None = None

    @property
    def detail(self) -> dict[str, Any]:
        detail: dict[str, Any] = json.loads(self.detail_json)
        return detail

    @property
    def particulars(self) -> str:
        given = ((name.replace("_", " "), value) for name, value in self.detail.items() if value is not None)
        return ", ".join(f"{name} {value}" for name, value in given)

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "detail_json"}
        return fields | {"detail": self.detail, "hash": self.hash and self.hash.hex()}

    def hashed_fields(self) -> tuple[object, ...]:
        return (
            self.number,
            self.time,
            self.actor,
            self.event,
            self.subject,
            self.ledger_entry,
            self.detail_json,
        )


def record(
    db: Database, event: Event, subject: str, detail: Mapping[str, object], *, ledger_entry: int | None = None
) -> None:
    with db.transaction():
        last, previous = head(db)
        entry = JournalEntry(
            last + 1, timestamp(), actors.current(), event, subject, ledger_entry, json.dumps(detail)
        )
        values = (*entry.hashed_fields(), next_hash(previous, entry))
        db.execute(f"INSERT INTO journal ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)


def record_refusal(db: Database, ledger_entry: int, cause: str) -> None:
    """A message that is listed in the ledger will never be delivered."""
    record(db, "not taken", f"entry {ledger_entry}", {"cause": cause}, ledger_entry=ledger_entry)


def refusals(db: Database) -> dict[int, str]:
    query = """SELECT ledger_entry, detail ->> 'cause' FROM journal
               WHERE ledger_entry NOT NULL AND event = 'not taken'"""
    return dict(db.execute(query))


def pseudonym(keys: Keys, unit_id: str) -> str:
    """What stands for a unit's id in the journal."""
    return keys.privacy_unit_key("journal", unit_id).hex()[:24]


def next_hash(previous: bytes, entry: JournalEntry) -> bytes:
    return hashlib.sha256(previous + json.dumps(entry.hashed_fields()).encode()).digest()


def head(db: Database) -> tuple[int, bytes]:
    """The last entry's number, and the hash that covers every entry."""
    found = db.execute("SELECT number, hash FROM journal ORDER BY number DESC LIMIT 1").fetchall()
    number, last = found[0] if found else (0, None)
    return number, last or reduce(next_hash, after(db, 0), b"")


def size(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(number), 0) FROM journal"))


def after(db: Database, number: int, limit: int = -1) -> Iterator[JournalEntry]:
    query = f"SELECT {_COLUMNS} FROM journal WHERE number > ? ORDER BY number LIMIT ?"
    return (JournalEntry(*row) for row in db.execute(query, (number, limit)))


def newest_first(
    db: Database,
    since: str | None = None,
    until: str | None = None,
    *,
    subject: str | None = None,
    before: int | None = None,
    limit: int = -1,
) -> Iterator[JournalEntry]:
    query = f"""SELECT {_COLUMNS} FROM journal WHERE time >= ?1 AND time < ?2 AND number < ?3
                AND (?4 IS NULL OR subject = ?4) ORDER BY number DESC LIMIT ?5"""
    rows = db.execute(query, (since or "", until or "~", before or 2**62, subject, limit))
    return (JournalEntry(*row) for row in rows)
