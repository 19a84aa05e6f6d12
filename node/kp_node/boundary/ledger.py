"""The append-only record of what left. An entry holds no trace content, and only this package writes one."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any

from kp_node.store import residue
from kp_node.store.batches import Pace, by_size
from kp_proto import merkle
from kp_proto.checkpoints import Checkpoint
from kp_proto.clock import timestamp
from kp_runtime.database import Database


def append(db: Database, facts: Mapping[str, object], body: bytes) -> int:
    """List a message, inside the gate's transaction. Entries are numbered from 1."""
    number = size(db) + 1
    entry = {
        "number": number,
        "salt": secrets.token_hex(16),  # so that a hash in the tree cannot be checked against a guess
        "time": timestamp(),
        **facts,
        "size": len(body),
        "sha256": hashlib.sha256(body).hexdigest(),
    }
    text = json.dumps(entry, separators=(",", ":"))
    db.execute("INSERT INTO ledger (number, entry) VALUES (?, ?)", (number, text))
    db.execute("INSERT INTO ledger_bytes VALUES (?, ?)", (number, body))
    for height, value in enumerate(frontier(db, number - 1).append(merkle.leaf_hash(text.encode()))):
        db.execute("INSERT INTO ledger_tree VALUES (?, ?, ?)", (height, (number - 1) >> height, value))
    return number


def entry_of(db: Database, body: bytes) -> dict[str, Any] | None:
    """The latest entry that lists these bytes."""
    query = "SELECT entry FROM ledger WHERE sha256 = ? ORDER BY number DESC LIMIT 1"
    text = db.value(query, (hashlib.sha256(body).hexdigest(),))
    return None if text is None else dict(json.loads(text))


def count_poll(db: Database, kind: str) -> None:
    db.execute(
        "INSERT INTO polls VALUES (date('now'), ?, 1) ON CONFLICT DO UPDATE SET count = count + 1", (kind,)
    )


def size(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(number), 0) FROM ledger"))


def witnessed_size(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(size), 0) FROM checkpoints"))


def root(db: Database) -> bytes:
    return frontier(db, size(db)).root()


def reaches(db: Database, checkpoint: Checkpoint) -> bool:
    return checkpoint.size <= size(db) and frontier(db, checkpoint.size).root() == checkpoint.root


def frontier(db: Database, size: int) -> merkle.Frontier:
    return merkle.Frontier.of(size, partial(_subtree, db))


def consistency_proof(db: Database, old_size: int, size: int) -> list[bytes]:
    return merkle.consistency_proof(old_size, size, partial(_subtree, db))


def drop_bytes_before(db: Database, moment: datetime) -> None:
    """A little at a time: deleting writes zeros through the log, which would grow by all that is deleted."""
    expired = db.execute(
        """SELECT number, length(body) FROM ledger_bytes WHERE number NOT IN (SELECT number FROM outbox)
           AND (SELECT time FROM ledger WHERE number = ledger_bytes.number) < ?""",
        (timestamp(moment),),
    ).fetchall()
    pace = Pace()
    for numbers in by_size(expired):
        with pace.step():
            query = "DELETE FROM ledger_bytes WHERE number IN (SELECT value FROM json_each(?))"
            db.execute(query, (json.dumps(numbers),))
            residue.return_free_pages(db)


def _subtree(db: Database, height: int, position: int) -> bytes:
    """A missing hash gives a wrong root, which is how its loss is noticed."""
    query = "SELECT hash FROM ledger_tree WHERE height = ? AND position = ?"
    return bytes(db.value(query, (height, position)) or b"")
