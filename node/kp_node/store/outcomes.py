"""Outcomes that are reported after the run. Each is remembered, since it may overtake its trace."""

from kp_node.base import quality
from kp_node.base.keys import Keys
from kp_node.store import conversations, units
from kp_node.store.batches import in_transactions
from kp_node.store.privacy_units import TraceKeys
from kp_proto.clock import timestamp
from kp_proto.errors import Issue, ValidationError
from kp_proto.units import ReasoningTrace
from kp_runtime.database import Database


def report(
    db: Database,
    keys: Keys,
    owner: str | None,
    *,
    unit_id: str | None = None,
    conversation_id: str | None = None,
    success: bool,
    confidence: float | None = None,
) -> int:
    """Set the outcome of the owner's trace, or of its traces in a conversation. Returns how many changed."""
    if confidence is not None and not 0 <= confidence <= 1:
        raise ValidationError.of(Issue("confidence", "Should be from 0 to 1"))
    if bool(unit_id) == bool(conversation_id):
        raise ValidationError("an outcome needs the id of either a trace or a conversation")
    key = keys.privacy_unit_key("trace" if unit_id else "conversation", unit_id or conversation_id or "")
    db.execute(
        "REPLACE INTO outcomes (key, owner, success, confidence, reported_at) VALUES (?, ?, ?, ?, ?)",
        (key, owner or "", success, confidence, timestamp()),
    )
    if conversation_id:
        seqs = conversations.named(db, keys, conversation_id)
    else:
        seqs = [seq for (seq,) in db.execute("SELECT seq FROM units WHERE id = ?", (unit_id,))]
    return in_transactions(db, seqs, lambda batch: sum(_update(db, keys, seq, owner) for seq in batch))


def apply_reported(db: Database, trace: ReasoningTrace, keys: TraceKeys, owner: str | None) -> bool:
    """Give a scored trace the latest outcome that its owner reported. Returns whether that changed it."""
    reports = db.execute(
        "SELECT number, success, confidence FROM outcomes WHERE key IN (?, ?) AND owner = ?",
        (keys.trace, keys.conversation, owner or ""),
    ).fetchall()
    if not reports:
        return False
    _, success, confidence = max(reports)
    metadata, outcome = trace.metadata, trace.outcome
    reported = (bool(success), outcome.confidence if confidence is None else confidence, None)
    if reported == (metadata.success, outcome.confidence, metadata.x_outcome_unknown):
        return False
    metadata.success, outcome.confidence, metadata.x_outcome_unknown = reported
    quality.rescore(trace)
    return True


def _update(db: Database, keys: Keys, seq: int, owner: str | None) -> bool:
    if not db.value("SELECT 1 FROM units WHERE seq = ? AND owner IS ?", (seq, owner)):
        return False
    trace = units.load(db, seq)
    if isinstance(trace, ReasoningTrace) and apply_reported(db, trace, TraceKeys.of(keys, trace), owner):
        units.rewrite(db, seq, trace)
        return True
    return False
