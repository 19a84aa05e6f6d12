"""The statements that erase units and what was derived from them. Hashes in the ledger, and budgets, stay."""

import json
from collections.abc import Mapping, Sequence

from kp_node.base.keys import Keys
from kp_node.store import conversations, erased_traces, index, privacy_units, residue, units
from kp_node.store.privacy_units import TraceKeys
from kp_node.store.selection import Selection
from kp_proto.clock import timestamp
from kp_proto.units import ReasoningTrace
from kp_runtime.database import Database

_AMONG = "IN (SELECT value FROM json_each(?))"


def matching(db: Database, keys: Keys, selection: Selection) -> list[tuple[int, int]]:
    """The seq and stored size of each selected unit."""
    conversation, subject = selection.get("conversation_id"), selection.get("subject_id")
    before = selection.get("before")
    where, values = _where(
        {
            "id = ?": selection.get("unit_id"),
            "agent = ?": selection.get("agent"),
            "stored_at < ?": before and timestamp(before),
            f"seq {_AMONG}": conversation and json.dumps(conversations.named(db, keys, conversation)),
            f"units.seq {_AMONG}": subject and json.dumps(conversations.about(db, keys, subject)),
        }
    )
    # The mirrored pool is not this organisation's data, and its entries would not be fetched again.
    query = f"""SELECT seq, length(sealed) FROM units CROSS JOIN sealed_bodies USING (seq)
                WHERE {where} AND {units.OWN} ORDER BY seq"""
    return db.execute(query, values).fetchall()


def erase_outcomes(db: Database, keys: Keys, selection: Selection) -> int:
    """Those whose trace never came can be found only by what was asked for."""
    if selection.get("subject_id"):
        return 0  # an outcome names no subject; those of the subject's traces go with the traces
    unit_id, before = selection.get("unit_id"), selection.get("before")
    kind, id_ = ("trace", unit_id) if unit_id else ("conversation", selection.get("conversation_id"))
    where, values = _where(
        {
            "key = ?": id_ and keys.privacy_unit_key(kind, id_),
            "owner = ?": selection.get("agent"),
            "reported_at < ?": before and timestamp(before),
        }
    )
    return db.execute(f"DELETE FROM outcomes WHERE {where}", values).rowcount


def erase_what_an_agent_wrote(db: Database, agent: str | None) -> int:
    tables = ("votes", "posted_skills")
    return sum(db.execute(f"DELETE FROM {table} WHERE agent = ?", (agent,)).rowcount for table in tables)


def erase_units(db: Database, keys: Keys, seqs: Sequence[int]) -> tuple[int, int]:
    """Returns how many units went, and how many messages' bytes with them.

    Foreign keys and triggers take the bodies, spans and local models.
    """
    query = f"SELECT seq, owner, privacy_unit FROM units WHERE seq {_AMONG}"
    found = db.execute(query, (json.dumps(seqs),)).fetchall()
    held: set[int] = set()
    for seq, owner, privacy_unit in found:
        unit = units.load(db, seq)
        db.execute("DELETE FROM units WHERE seq = ?", (seq,))
        if isinstance(unit, ReasoningTrace):
            erased_traces.remember(db, keys, unit, owner, privacy_unit)
            held.update(privacy_units.with_merged(db, privacy_unit))
            _erase_own_outcomes(db, TraceKeys.of(keys, unit), owner, privacy_unit)
    residue.queue_wipe(db, index.delete(db, seqs))
    return len(found), _erase_ledger_bytes(db, held)


def _erase_own_outcomes(db: Database, keys: TraceKeys, owner: str | None, privacy_unit: int) -> None:
    """A conversation's outcome stays while it may still belong to another of the owner's traces."""
    others = db.value(
        "SELECT 1 FROM units WHERE privacy_unit = ? AND +owner IS ? LIMIT 1", (privacy_unit, owner)
    )
    db.execute(
        "DELETE FROM outcomes WHERE key IN (?, ?) AND owner = ?",
        (keys.trace, None if others else keys.conversation, owner or ""),
    )


def _erase_ledger_bytes(db: Database, held: set[int]) -> int:
    """A queued release is noised and paid for, and goes first: dropping it would tell of this one unit."""
    counted = f"""EXISTS (SELECT 1 FROM ledger
        CROSS JOIN rosters ON commitment = charged_to CROSS JOIN roster_units ON roster = rosters.id
        WHERE ledger.number = kept.number AND privacy_unit {_AMONG})"""
    ids = (json.dumps(sorted(held)),)
    db.execute(f"UPDATE outbox AS kept SET erase_afterwards = 1 WHERE {counted}", ids)
    delivered = "number NOT IN (SELECT number FROM outbox)"
    return db.execute(f"DELETE FROM ledger_bytes AS kept WHERE {delivered} AND {counted}", ids).rowcount


def _where(conditions: Mapping[str, object]) -> tuple[str, list[object]]:
    given = {condition: value for condition, value in conditions.items() if value is not None}
    return " AND ".join(given), list(given.values())
