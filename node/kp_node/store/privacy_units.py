"""Which budget a trace draws on. Nothing here ever lowers a spend or raises an ε (promise 4).

A privacy unit's spend is the sum of the charges of the rosters that held it, plus what `spend_transfers`
added to it. Replaying both in the ledger's order gives every spend again.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Self

from kp_node.base.keys import Keys
from kp_node.base.policy import Policy
from kp_proto.units import ReasoningTrace
from kp_runtime.database import Database

_SPEND_CEILING = 2**61  # far past any budget; copies of copies would otherwise overflow
_IN_USE = "coalesce(merged_into, id)"
_ERASED = f"SELECT number, owner_key, {_IN_USE} FROM erased_traces JOIN privacy_units ON id = privacy_unit"


@dataclass(frozen=True)
class TraceKeys:
    """The keyed hashes that stand for a trace, so that its ids can be erased."""

    trace: bytes
    conversation: bytes | None

    @classmethod
    def of(cls, keys: Keys, trace: ReasoningTrace) -> Self:
        conversation = trace.x_conversation_id
        return cls(
            keys.privacy_unit_key("trace", trace.id),
            keys.privacy_unit_key("conversation", conversation) if conversation else None,
        )


def of_conversation(db: Database, keys: Keys, conversation_id: str) -> int | None:
    """The privacy unit of a conversation, stored or erased."""
    key = keys.privacy_unit_key("conversation", conversation_id)
    found: int | None = db.value(f"SELECT {_IN_USE} FROM privacy_units WHERE key = ?", (key,))
    return found


def of_trace(db: Database, keys: Keys, unit_id: str) -> list[int]:
    """The privacy units of a trace, stored or erased: one, unless several agents have used its id."""
    key = keys.privacy_unit_key("trace", unit_id)
    found = {row[2] for row in db.execute(f"{_ERASED} WHERE erased_traces.key = ?", (key,))}
    found.add(db.value("SELECT privacy_unit FROM units WHERE id = ?", (unit_id,)))
    return sorted(found - {None})


def with_merged(db: Database, privacy_unit: int) -> list[int]:
    """Every id under which a privacy unit may stand in a roster."""
    merged = db.execute("SELECT id FROM privacy_units WHERE merged_into = ?", (privacy_unit,))
    return [privacy_unit, *(id_ for (id_,) in merged)]


def traces_of_conversation(db: Database, keys: Keys, conversation_id: str) -> list[int]:
    """The seqs of the traces that name a conversation. Those merged with it under another id are left out."""
    query = """SELECT seq, json -> '$.x_conversation_id' FROM units JOIN bodies USING (seq)
               WHERE privacy_unit = ?"""
    found = db.execute(query, (of_conversation(db, keys, conversation_id),))
    return sorted(seq for seq, named in found if named and json.loads(named) == conversation_id)


def assign(
    db: Database, keys: Keys, trace: ReasoningTrace, trace_keys: TraceKeys, owner: str | None, policy: Policy
) -> int:
    """The privacy unit of a trace that is not stored, with whatever the trace spent before an erasure."""
    if not db.value("SELECT 1 FROM erased_traces LIMIT 1"):
        return _open(db, trace_keys.conversation or trace_keys.trace, policy)
    # Only its owner or the operator can join a trace to its old unit again. For anyone else the spend is
    # copied, so that knowing an erased trace gives no hold over the conversation that it was in.
    owner_key = _owner_key(keys, owner)
    earlier = db.execute(f"{_ERASED} WHERE erased_traces.key = ?", (trace_keys.trace,)).fetchall()
    own = {unit for _, sender, unit in earlier if owner is None or sender == owner_key}
    others = {unit for _, _, unit in earlier} - own
    alone = keys.privacy_unit_key(f"trace of {owner}", trace.id) if others else trace_keys.trace
    if not earlier:
        # A chat log's unit id depends on its conversation id, so under another one only its steps tell.
        query = f"{_ERASED} WHERE steps_key = ? LIMIT 1"
        earlier = db.execute(query, (_steps_key(keys, trace),)).fetchall()
        others = {unit for _, _, unit in earlier}
    for number, _, _ in earlier:
        db.execute("UPDATE erased_traces SET steps_key = NULL WHERE number = ?", (number,))
    privacy_unit = _open(db, trace_keys.conversation or alone, policy)
    for source in sorted(others - {privacy_unit}):
        _transfer(db, source, privacy_unit)
    for source in sorted(own - {privacy_unit}):
        privacy_unit = _merge(db, source, privacy_unit)
    return privacy_unit


def join(db: Database, privacy_unit: int, conversation_key: bytes, policy: Policy) -> None:
    """Make one unit of a stored trace's and the conversation's that it now names."""
    _merge(db, privacy_unit, _open(db, conversation_key, policy))


def remember_erased(
    db: Database, keys: Keys, trace: ReasoningTrace, owner: str | None, privacy_unit: int
) -> None:
    db.execute(
        "INSERT OR REPLACE INTO erased_traces (key, owner_key, steps_key, privacy_unit) VALUES (?, ?, ?, ?)",
        (TraceKeys.of(keys, trace).trace, _owner_key(keys, owner), _steps_key(keys, trace), privacy_unit),
    )


def _owner_key(keys: Keys, owner: str | None) -> bytes:
    return keys.privacy_unit_key("owner", owner or "")


def _steps_key(keys: Keys, trace: ReasoningTrace) -> bytes:
    steps = trace.model_dump_json(include={"task", "steps"}, exclude_none=True)
    return keys.privacy_unit_key("steps", hashlib.sha256(steps.encode()).hexdigest())


def _open(db: Database, key: bytes, policy: Policy) -> int:
    """The unit in use for a key, made if it is new, at no more than the policy's ε and δ."""
    limits = (policy.epsilon, policy.delta)
    found: int | None = db.value(f"SELECT {_IN_USE} FROM privacy_units WHERE key = ?", (key,))
    if found is None:
        insert = "INSERT INTO privacy_units (key, epsilon, delta) VALUES (?, ?, ?)"
        return db.execute(insert, (key, *limits)).lastrowid or 0
    db.execute(
        """UPDATE privacy_units SET epsilon = min(epsilon, ?2), delta = min(delta, ?3)
           WHERE id = ?1 AND (epsilon > ?2 OR delta > ?3)""",
        (found, *limits),
    )
    return found


def _merge(db: Database, first: int, second: int) -> int:
    """The older row stays in use, so a long conversation is not rewritten for each trace that joins it."""
    target, source = sorted((first, second))
    if source != target:
        _transfer(db, source, target)
        db.execute(
            """UPDATE privacy_units SET merged_into = ?2, revision = revision + 1
               WHERE id = ?1 OR merged_into = ?1""",
            (source, target),
        )
        db.execute(
            """UPDATE privacy_units SET (erased_level, erased_visibility) = (
                   SELECT max(erased_level), max(erased_visibility) FROM privacy_units WHERE id IN (?1, ?2))
               WHERE id = ?2""",
            (source, target),
        )
        db.execute("UPDATE units SET privacy_unit = ?2 WHERE privacy_unit = ?1", (source, target))
    return target


def _transfer(db: Database, source: int, target: int) -> None:
    db.execute(
        """UPDATE privacy_units AS target
           SET spent = min(target.spent + source.spent, :ceiling), revision = target.revision + 1,
               epsilon = min(target.epsilon, source.epsilon), delta = min(target.delta, source.delta)
           FROM privacy_units AS source WHERE target.id = :target AND source.id = :source""",
        {"source": source, "target": target, "ceiling": _SPEND_CEILING},
    )
    db.execute(
        """INSERT INTO spend_transfers (after_entry, source, target)
           SELECT coalesce(max(number), 0), ?, ? FROM ledger""",
        (source, target),
    )
