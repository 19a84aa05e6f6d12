"""Which unit each agent's Idempotency-Key stored. The record goes when the unit does."""

import hashlib

from kp_runtime.database import Database


def unit_of_key(db: Database, agent: str, key: str) -> str | None:
    unit_id: str | None = db.value(
        "SELECT id FROM idempotency_keys JOIN units USING (seq) WHERE key = ?", (_digest(agent, key),)
    )
    return unit_id


def remember(db: Database, agent: str, key: str, unit_id: str) -> None:
    db.execute(
        "INSERT OR IGNORE INTO idempotency_keys SELECT seq, ? FROM units WHERE id = ?",
        (_digest(agent, key), unit_id),
    )


def _digest(agent: str, key: str) -> bytes:
    return hashlib.sha256(f"{agent}\n{key}".encode()).digest()
