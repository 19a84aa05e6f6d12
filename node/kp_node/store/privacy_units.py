"""The budgets that traces draw on. Nothing here ever lowers a spend or raises an ε (promise 4).

A privacy unit is a conversation, or all the conversations of one subject where a skill asks for that. Its
spend is the sum of the charges of the rosters that held it, plus what `spend_transfers` added to it.
Replaying both in the ledger's order gives every spend again.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from kp_node.base.keys import Keys
from kp_node.base.policy import Policy
from kp_proto.levels import Label
from kp_proto.units import ReasoningTrace
from kp_runtime.database import Database

IN_USE = "coalesce(merged_into, id)"
"""The row that stands for a row of `privacy_units` now."""

Alias = Literal["log", "span trace", "response", "exported budget"]

_SPEND_CEILING = 2**61  # far past any budget; copies of copies would otherwise overflow
_ALIAS_BYTES = 16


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


def of_key(db: Database, key: bytes) -> int | None:
    found: int | None = db.value(f"SELECT {IN_USE} FROM privacy_units WHERE key = ?", (key,))
    return found


def of_conversation(db: Database, keys: Keys, conversation_id: str) -> int | None:
    """The privacy unit of a conversation, stored or erased."""
    return of_key(db, keys.privacy_unit_key("conversation", conversation_id))


def of_trace(db: Database, keys: Keys, unit_id: str) -> list[int]:
    """The privacy units of a trace, stored or erased: one, unless several agents have used its id."""
    query = f"""SELECT {IN_USE} FROM erased_traces JOIN privacy_units ON id = privacy_unit
                WHERE erased_traces.key = ?
                UNION SELECT privacy_unit FROM units WHERE id = ? AND privacy_unit ORDER BY 1"""
    return [found for (found,) in db.execute(query, (keys.privacy_unit_key("trace", unit_id), unit_id))]


def of_marks(db: Database, marks: Iterable[bytes]) -> set[int]:
    query = f"SELECT {IN_USE} FROM conversation_marks JOIN privacy_units ON id = privacy_unit WHERE mark = ?"
    return {found for mark in marks for (found,) in db.execute(query, (mark,))}


def add_marks(db: Database, privacy_unit: int, marks: Iterable[bytes]) -> None:
    insert = "INSERT OR IGNORE INTO conversation_marks VALUES (?, ?)"
    db.sql.conn.executemany(insert, ((mark, privacy_unit) for mark in marks))


def alias_mark(keys: Keys, kind: Alias, id_: str) -> bytes:
    """The mark of an id that a conversation is known by besides its own."""
    return keys.privacy_unit_key(kind, id_)[:_ALIAS_BYTES]


def with_merged(db: Database, privacy_unit: int) -> list[int]:
    """Every id under which a privacy unit may stand in a roster."""
    merged = db.execute("SELECT id FROM privacy_units WHERE merged_into = ?", (privacy_unit,))
    return [privacy_unit, *(id_ for (id_,) in merged)]


def stored_traces(db: Database, among: Iterable[int]) -> list[int]:
    """The seqs of the traces of these privacy units."""
    query = "SELECT seq FROM units WHERE privacy_unit IN (SELECT value FROM json_each(?)) ORDER BY seq"
    return [seq for (seq,) in db.execute(query, (json.dumps(list(among)),))]


def open_(db: Database, key: bytes, policy: Policy) -> tuple[int, bool]:
    """The privacy unit in use for a key, at no more than the policy's ε and δ, and whether it is new."""
    if (found := of_key(db, key)) is None:
        insert = "INSERT INTO privacy_units (key, epsilon, delta) VALUES (?, ?, ?)"
        return db.execute(insert, (key, policy.epsilon, policy.delta)).lastrowid or 0, True
    limit(db, found, policy.epsilon, policy.delta)
    return found, False


def limit(db: Database, privacy_unit: int, epsilon: float, delta: float) -> None:
    db.execute(
        """UPDATE privacy_units SET epsilon = min(epsilon, ?2), delta = min(delta, ?3)
           WHERE id = ?1 AND (epsilon > ?2 OR delta > ?3)""",
        (privacy_unit, epsilon, delta),
    )


def restrict(db: Database, privacy_unit: int, label: Label) -> None:
    """Hold a conversation, for good, to the label of a trace that is not one of its stored ones."""
    db.execute("INSERT OR IGNORE INTO restrictions VALUES (?, '', ?, ?)", (privacy_unit, *label))


def merge(db: Database, among: Iterable[int]) -> int:
    """Make one privacy unit of several that are in use.

    The oldest row stays in use, so a long conversation is not rewritten for each trace that joins it.
    """
    target, *sources = sorted(set(among))
    for source in sources:
        copy_spend(db, source, target)
        copy_restrictions(db, source, target)
        db.execute(
            """UPDATE privacy_units SET merged_into = ?2, revision = revision + 1
               WHERE id = ?1 OR merged_into = ?1""",
            (source, target),
        )
        db.execute("UPDATE units SET privacy_unit = ?2 WHERE privacy_unit = ?1", (source, target))
    return target


def copy_spend(db: Database, source: int, target: int) -> None:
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


def copy_restrictions(db: Database, source: int, target: int) -> None:
    db.execute(
        """INSERT OR IGNORE INTO restrictions
           SELECT ?, lifted_by, level, visibility FROM restrictions WHERE privacy_unit = ?""",
        (target, source),
    )
