"""The texts that the operator has approved. Editing, tightening or erasing their source deletes them."""

import hashlib
from dataclasses import asdict, dataclass

from kp_node.store.units import OWN
from kp_runtime.database import Database

_COLUMNS = "content, entry_id, skill, unit, approved_at, sent, ledger_entry"


@dataclass(frozen=True)
class Approval:
    content: str
    entry_id: str
    skill: str
    unit: int | None
    approved_at: str
    sent: bool = False
    ledger_entry: int | None = None


def sha256_of(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()


def save(db: Database, approval: Approval) -> None:
    db.sql.table("approvals").insert({"sha256": sha256_of(approval.content), **asdict(approval)}, ignore=True)


def of_content(db: Database, content: str) -> Approval | None:
    rows = db.rows(f"SELECT {_COLUMNS} FROM approvals WHERE sha256 = ?", (sha256_of(content),))
    return Approval(**rows[0]) if rows else None


def candidates(db: Database, skill: str) -> list[tuple[int, str, str, str, str, float, str]]:
    """The seq, id, name, level, visibility, quality and JSON of a skill's own patterns and procedures."""
    query = f"""SELECT seq, id, json ->> '$.name', privacy_level, visibility, quality, json
                FROM units INDEXED BY authored_units JOIN bodies USING (seq)
                WHERE privacy_unit IS NULL AND skill = ? AND {OWN} ORDER BY seq"""
    return db.execute(query, (skill,)).fetchall()


def unsent(db: Database) -> list[Approval]:
    return [
        Approval(**row) for row in db.rows(f"SELECT {_COLUMNS} FROM approvals WHERE NOT sent ORDER BY rowid")
    ]


def mark_sent(db: Database, approval: Approval, number: int) -> None:
    db.execute(
        "UPDATE approvals SET sent = 1, ledger_entry = ? WHERE sha256 = ?",
        (number, sha256_of(approval.content)),
    )
    if approval.unit is not None:
        db.execute("INSERT INTO sent_units VALUES (?, ?)", (approval.unit, number))


def is_queued(db: Database, approval: Approval) -> bool:
    return bool(db.value("SELECT 1 FROM outbox WHERE number = ?", (approval.ledger_entry,)))


def was_approved(db: Database, entry_id: str) -> bool:
    """The journal still knows of an approval that an edit or an erasure has since deleted."""
    return bool(db.value("SELECT 1 FROM journal WHERE subject = ? AND event = 'approved'", (entry_id,)))


def revoke(db: Database, entry_id: str) -> bool:
    return bool(db.execute("DELETE FROM approvals WHERE entry_id = ?", (entry_id,)).rowcount)
