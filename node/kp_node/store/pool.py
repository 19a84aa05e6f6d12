"""The node's mirror of the pool."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kp_node.store import facts, index, residue, units
from kp_node.store.units import Entry
from kp_proto.errors import NotFoundError
from kp_runtime.database import Database

OWNER = units.POOL
IS_POOLED = f"privacy_unit IS NULL AND owner = '{OWNER}'"


class Marks(NamedTuple):
    """What the coordinator says of an entry, apart from its content."""

    own: bool = False
    own_vote: bool | None = None
    votes_against: int = 0


def marks_of(db: Database, entry_id: str) -> Marks | None:
    """None if the mirror does not hold the entry."""
    found = db.execute("SELECT own, own_vote, votes_against FROM pool_marks WHERE id = ?", (entry_id,))
    return next(
        (
            Marks(bool(own), None if vote is None else bool(vote), against)
            for own, vote, against in found.fetchall()
        ),
        None,
    )


def save_marks(db: Database, entry_id: str, marks: Marks) -> None:
    db.execute("INSERT OR REPLACE INTO pool_marks VALUES (?, ?, ?, ?)", (entry_id, *marks))


def save_skill(db: Database, entry_id: str, name: str, text: str) -> None:
    db.execute("INSERT OR REPLACE INTO pool_skills VALUES (?, ?, ?)", (entry_id, name, text))


def remove(db: Database, entry_ids: list[str]) -> None:
    with db.transaction():
        seqs, skills = [], 0
        for entry_id in entry_ids:
            db.execute("DELETE FROM pool_marks WHERE id = ?", (entry_id,))
            skills += db.execute("DELETE FROM pool_skills WHERE id = ?", (entry_id,)).rowcount
            deleted = db.execute(f"DELETE FROM units WHERE id = ? AND {IS_POOLED} RETURNING seq", (entry_id,))
            seqs += [seq for (seq,) in deleted]
        if seqs or skills:
            residue.queue_wipe(db, index.delete(db, seqs))


def newest(db: Database, limit: int, offset: int) -> list[Entry]:
    where = f"""seq IN (SELECT seq FROM units INDEXED BY authored_units WHERE {IS_POOLED}
                        ORDER BY seq DESC LIMIT :limit OFFSET :offset)"""
    return list(units.entries(db, None, where, limit=limit, offset=offset))[::-1]


def entries(db: Database) -> Iterator[Entry]:
    return units.entries(db, None, IS_POOLED)


def skills(db: Database) -> list[dict[str, Any]]:
    return db.rows("SELECT id, name, text FROM pool_skills ORDER BY name")


def content_of(db: Database, entry_id: str) -> str:
    found = [entry.json for entry in units.entries(db, None, f"id = :id AND {IS_POOLED}", id=entry_id)]
    text: str | None = (
        found[0] if found else db.value("SELECT text FROM pool_skills WHERE id = ?", (entry_id,))
    )
    if text is None:
        raise NotFoundError(f"the pool has no entry {entry_id!r}: see `kp-node pool`")
    return text


def holds(db: Database, entry_id: str) -> bool:
    query = (
        f"SELECT 1 FROM units WHERE id = ?1 AND {IS_POOLED} UNION ALL SELECT 1 FROM pool_skills WHERE id = ?1"
    )
    return bool(db.value(query, (entry_id,)))


def size(db: Database) -> int:
    return int(db.value(f"SELECT (SELECT count(*) FROM units WHERE {IS_POOLED}) + count(*) FROM pool_skills"))


def standing(db: Database) -> dict[str, Any]:
    """The organisation's KP-REP, as the coordinator last gave it."""
    return facts.read(db, "standing") or {"score": 0, "tier": None, "history": []}
