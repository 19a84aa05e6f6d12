"""Knowing an erased trace again, so that it comes back with its spend and its privacy (promise 4)."""

import hashlib

from kp_node.base.keys import Keys
from kp_node.base.policy import Policy
from kp_node.store import privacy_units
from kp_node.store.histories import is_small_talk
from kp_node.store.privacy_units import IN_USE, TraceKeys
from kp_node.store.units import log_id_of
from kp_proto.units import ReasoningTrace
from kp_runtime.database import Database

_ERASED = "erased_traces JOIN privacy_units ON id = privacy_unit"


def remember(db: Database, keys: Keys, trace: ReasoningTrace, owner: str | None, privacy_unit: int) -> None:
    db.execute(
        "INSERT OR REPLACE INTO erased_traces (key, owner_key, steps_key, privacy_unit) VALUES (?, ?, ?, ?)",
        (TraceKeys.of(keys, trace).trace, owner_key(keys, owner), _steps_key(keys, trace), privacy_unit),
    )
    if log_id := log_id_of(trace):
        privacy_units.add_marks(db, privacy_unit, [privacy_units.alias_mark(keys, "log", log_id)])


def exist(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM erased_traces LIMIT 1"))


def rejoin(
    db: Database, keys: Keys, trace: ReasoningTrace, trace_keys: TraceKeys, owner: str | None, policy: Policy
) -> int | None:
    """The privacy unit of a trace whose id was erased before, or None if it was not.

    Only its owner or the operator can join a trace to its old conversation again. For anyone else the spend
    is copied, so that knowing an erased trace gives no hold over the conversation that it was in.
    """
    query = f"SELECT owner_key, {IN_USE} FROM {_ERASED} WHERE erased_traces.key = ?"
    if not (earlier := db.execute(query, (trace_keys.trace,)).fetchall()):
        return None
    own = {found for sender, found in earlier if owner is None or sender == owner_key(keys, owner)}
    others = {found for _, found in earlier} - own
    alone = keys.privacy_unit_key(f"trace of {owner}", trace.id) if others else trace_keys.trace
    privacy_unit, _ = privacy_units.open_(db, trace_keys.conversation or alone, policy)
    for source in sorted(others - {privacy_unit}):
        privacy_units.copy_spend(db, source, privacy_unit)
        privacy_units.copy_restrictions(db, source, privacy_unit)
    return privacy_units.merge(db, {privacy_unit, *own})


def inherit_by_steps(db: Database, keys: Keys, trace: ReasoningTrace, privacy_unit: int) -> None:
    """Under a new id only its steps tell. Of several erased traces with those steps, it may be any."""
    if is_small_talk(trace):
        return
    sources = db.execute(
        f"""SELECT id FROM privacy_units
            WHERE id IN (SELECT {IN_USE} FROM {_ERASED} WHERE steps_key = ?) AND id != ?
            ORDER BY epsilon > 0, spent DESC""",
        (_steps_key(keys, trace), privacy_unit),
    ).fetchall()
    for (source,) in sources[:1]:
        privacy_units.copy_spend(db, source, privacy_unit)
    for (source,) in sources:
        privacy_units.copy_restrictions(db, source, privacy_unit)


def owner_key(keys: Keys, owner: str | None) -> bytes:
    return keys.privacy_unit_key("owner", owner or "")


def _steps_key(keys: Keys, trace: ReasoningTrace) -> bytes:
    steps = trace.model_dump_json(include={"task", "steps"}, exclude_none=True)
    return keys.privacy_unit_key("steps", hashlib.sha256(steps.encode()).hexdigest())
