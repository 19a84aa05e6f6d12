"""Where each entry stands. This only looks at the stored evidence: `audit verify` checks its signatures."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from kp_node.audit.entries import UNREADABLE, EntryFields, record_of
from kp_node.boundary import ledger
from kp_node.boundary.receipts import index_receipts
from kp_node.store import facts, journal
from kp_proto import merkle
from kp_proto.checkpoints import Note
from kp_proto.errors import ProtocolError
from kp_runtime.database import Database

_CHECKPOINTS_TRIED = 100


class State(StrEnum):
    """From the one that most needs attention to the one that needs least."""

    AT_FAULT = "at fault"
    REFUSED = "refused"
    WAITING = "waiting"
    LISTED = "listed"
    RECEIPTED = "receipted"
    COSIGNED = "cosigned"
    CONFIRMED = "cosigned, receipted"


@dataclass(slots=True)
class Listing:
    """An entry and where it stands."""

    number: int
    record: EntryFields
    state: State
    cause: str | None
    """Why it is at fault, or was refused."""
    cosigned: bool
    received_at: str | None


class Evidence:
    """What the node holds about its entries, read once for a page of them."""

    def __init__(self, db: Database) -> None:
        index_receipts(db)
        self._db = db
        self._witnessed = _witnessed(db)
        self._waiting = {number for (number,) in db.execute("SELECT number FROM outbox")}
        self._refused = journal.refusals(db)
        verified = facts.read(db, "verification") or {"faults": []}
        # A fault past the last entry is about what is missing, not about an entry that came later.
        self._faults = {
            fault["entry"]: fault["message"]
            for fault in reversed(verified["faults"])
            if fault["entry"] <= verified["entries"]
        }

    def listings(self, numbers: Sequence[int]) -> list[Listing]:
        """Oldest first."""
        rows = self._db.execute(
            """SELECT number, CAST(entry AS BLOB), hash, received_at FROM ledger
               LEFT JOIN ledger_tree ON height = 0 AND position = number - 1
               LEFT JOIN receipted USING (number)
               WHERE number IN (SELECT value FROM json_each(?)) ORDER BY number""",
            (json.dumps(numbers),),
        )
        return [self._listing(*row) for row in rows]

    def undelivered(self) -> list[Listing]:
        """The entries that wait to be sent, or were refused."""
        return self.listings([*self._waiting, *self._refused])

    def _listing(self, number: int, text: bytes, leaf: bytes | None, received_at: str | None) -> Listing:
        record, fault = record_of(text), self._faults.get(number)
        if record.kind == UNREADABLE:
            fault = "the entry cannot be read"
        elif merkle.leaf_hash(text) != leaf:
            fault = "the entry is not the one that was written"
        if fault:
            return Listing(number, record, State.AT_FAULT, fault, False, None)
        cosigned = number <= self._witnessed
        if number in self._refused:
            state = State.REFUSED
        elif number in self._waiting:
            state = State.WAITING
        else:
            state = confirmation(cosigned=cosigned, receipted=received_at is not None)
        return Listing(number, record, state, self._refused.get(number), cosigned, received_at)


def confirmation(*, cosigned: bool, receipted: bool) -> State:
    if cosigned:
        return State.CONFIRMED if receipted else State.COSIGNED
    return State.RECEIPTED if receipted else State.LISTED


def _witnessed(db: Database) -> int:
    """The size of the last cosigned checkpoint that the ledger still matches."""
    query = "SELECT CAST(note AS BLOB) FROM checkpoints ORDER BY size DESC LIMIT ?"
    for (note,) in db.execute(query, (_CHECKPOINTS_TRIED,)).fetchall():
        try:
            checkpoint = Note.parse(note.decode(errors="replace")).checkpoint
        except ProtocolError:
            continue
        if ledger.reaches(db, checkpoint):
            return checkpoint.size
    return 0
