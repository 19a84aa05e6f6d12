"""Reading the node's mirror of the pool."""

from collections.abc import Iterator
from typing import Any

from kp_node.store import facts, units
from kp_node.store.units import Entry
from kp_proto.errors import NotFoundError
from kp_runtime.database import Database

OWNER = units.POOL
IS_POOLED = f"privacy_unit IS NULL AND owner = '{OWNER}'"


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


def size(db: Database) -> int:
    return int(db.value(f"SELECT (SELECT count(*) FROM units WHERE {IS_POOLED}) + count(*) FROM pool_skills"))


def standing(db: Database) -> dict[str, Any]:
    """The organisation's KP-REP, as the coordinator last gave it."""
    return facts.read(db, "standing") or {"score": 0, "tier": None, "history": []}
