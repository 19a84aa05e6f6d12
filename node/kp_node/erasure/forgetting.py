"""Erasing units, and everything that was derived from them. Hashes in the ledger, and budgets, stay."""

import json
import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from kp_node.home import Home
from kp_node.search import blocks
from kp_node.store import (
    conversations,
    erased_traces,
    journal,
    novelty,
    privacy_units,
    residue,
    spans,
    units,
    words,
)
from kp_node.store.batches import in_transactions
from kp_node.store.privacy_units import TraceKeys
from kp_proto.clock import timestamp
from kp_proto.errors import ValidationError
from kp_proto.units import ReasoningTrace
from kp_runtime.database import Database

log = logging.getLogger(__name__)


def forget(
    home: Home,
    *,
    unit_id: str | None = None,
    conversation_id: str | None = None,
    subject_id: str | None = None,
    agent: str | None = None,
    before: datetime | None = None,
) -> int:
    """Erase the units that meet every condition given, and return how many there were."""
    db = home.db
    given = {
        "unit": unit_id,
        "conversation": conversation_id,
        "subject": subject_id,
        "agent": agent,
        "age": before,
    }
    by = " and ".join(name for name, value in given.items() if value is not None)
    if not by or "" in given.values():
        raise ValidationError("say what to forget: a unit, a conversation, a subject, an agent or an age")
    with db.transaction():
        # Spans go first, so that none becomes a unit after the units are chosen.
        waiting = spans.erase_waiting(
            home.db,
            home.keys,
            unit_id=unit_id,
            conversation_id=conversation_id,
            subject_id=subject_id,
            agent=agent,
            before=before,
        )
        written = _erase_what_an_agent_wrote(db, agent) if by == "agent" else 0
        # An outcome names no subject. Those of the subject's traces go with the traces.
        reported = 0 if subject_id else _erase_outcomes(home, unit_id, conversation_id, agent, before)
        if reported + waiting + written:
            residue.note(db)
            journal.record(db, "erased", by, {"units": 0, "spans": waiting})
    seqs = _matching(home, unit_id, conversation_id, agent, before, subject_id)
    count = in_transactions(db, seqs, lambda batch: _erase(home, batch, by))
    finish(home)
    return count


def apply_retention(home: Home) -> int:
    """Erase what has been stored for longer than node.toml allows, and finish any interrupted erasure."""
    days = home.config.retention.days
    if days is None:
        finish(home)
        return 0
    return forget(home, before=datetime.now(UTC) - timedelta(days=days))


def finish(home: Home) -> None:
    """Clear this process's memory and the database's files of whatever any process has erased."""
    drop_cached(home)
    if not residue.clear(home.db):
        log.warning(
            "erased text may remain until the write-ahead log can be emptied: is a program reading it?"
        )


def drop_cached(home: Home) -> None:
    """Let go of the vectors of units that another process has erased. It is cheap enough to call often."""
    novelty.drop_stale(home.db)
    blocks.drop_stale(home.db)


def _matching(
    home: Home,
    unit_id: str | None,
    conversation_id: str | None,
    agent: str | None,
    before: datetime | None,
    subject_id: str | None,
) -> list[int]:
    conditions: dict[str, str | None] = {
        "id = ?": unit_id,
        "agent = ?": agent,
        "stored_at < ?": timestamp(before) if before else None,
    }
    if conversation_id is not None:
        named = conversations.named(home.db, home.keys, conversation_id)
        conditions["seq IN (SELECT value FROM json_each(?))"] = json.dumps(named)
    if subject_id is not None:
        about = conversations.about(home.db, home.keys, subject_id)
        conditions["units.seq IN (SELECT value FROM json_each(?))"] = json.dumps(about)
    where, values = _where(conditions)
    # The mirrored pool is not this organisation's data, and its entries would not be fetched again.
    query = f"SELECT seq FROM units WHERE {where} AND {units.OWN} ORDER BY seq"
    return [seq for (seq,) in home.db.execute(query, values)]


def _erase_outcomes(
    home: Home, unit_id: str | None, conversation_id: str | None, agent: str | None, before: datetime | None
) -> int:
    """Those whose trace never came can be found only by what was asked for."""
    kind, id_ = ("trace", unit_id) if unit_id else ("conversation", conversation_id)
    where, values = _where(
        {
            "key = ?": id_ and home.keys.privacy_unit_key(kind, id_),
            "owner = ?": agent,
            "reported_at < ?": before and timestamp(before),
        }
    )
    return home.db.execute(f"DELETE FROM outcomes WHERE {where}", values).rowcount


def _erase_what_an_agent_wrote(db: Database, agent: str | None) -> int:
    tables = ("votes", "posted_skills")
    return sum(db.execute(f"DELETE FROM {table} WHERE agent = ?", (agent,)).rowcount for table in tables)


def _where(conditions: Mapping[str, object]) -> tuple[str, list[object]]:
    given = {condition: value for condition, value in conditions.items() if value is not None}
    return " AND ".join(given), list(given.values())


def _erase(home: Home, seqs: Sequence[int], by: str) -> int:
    """Foreign keys and triggers take the bodies, vectors, spans and local models with the units."""
    db = home.db
    query = "SELECT seq, owner, privacy_unit FROM units WHERE seq IN (SELECT value FROM json_each(?))"
    found = db.execute(query, (json.dumps(seqs),)).fetchall()
    held: set[int] = set()
    for seq, owner, privacy_unit in found:
        unit = units.load(db, seq)
        db.execute("DELETE FROM units WHERE seq = ?", (seq,))
        if isinstance(unit, ReasoningTrace):
            erased_traces.remember(home.db, home.keys, unit, owner, privacy_unit)
            held.update(privacy_units.with_merged(db, privacy_unit))
            keys = TraceKeys.of(home.keys, unit)
            # A conversation's outcome stays while it may still belong to another of the owner's traces.
            others = db.value(
                "SELECT 1 FROM units WHERE privacy_unit = ? AND +owner IS ? LIMIT 1", (privacy_unit, owner)
            )
            db.execute(
                "DELETE FROM outcomes WHERE key IN (?, ?) AND owner = ?",
                (keys.trace, None if others else keys.conversation, owner or ""),
            )
    messages = _erase_ledger_bytes(db, held)
    residue.note(db, words.delete(db, seqs))
    journal.record(db, "erased", by, {"units": len(found), "messages": messages})
    return len(found)


def _erase_ledger_bytes(db: Database, held: set[int]) -> int:
    """A queued release is noised and paid for, and goes first: dropping it would tell of this one unit."""
    counted = """EXISTS (SELECT 1 FROM ledger
        CROSS JOIN rosters ON commitment = charged_to CROSS JOIN roster_units ON roster = rosters.id
        WHERE ledger.number = kept.number AND privacy_unit IN (SELECT value FROM json_each(?)))"""
    ids = (json.dumps(sorted(held)),)
    db.execute(f"UPDATE outbox AS kept SET erase_afterwards = 1 WHERE {counted}", ids)
    delivered = "number NOT IN (SELECT number FROM outbox)"
    return db.execute(f"DELETE FROM ledger_bytes AS kept WHERE {delivered} AND {counted}", ids).rowcount
