"""Spans from their acknowledgement until their unit is erased."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass

from kp_node.base.config import OtlpSettings
from kp_node.base.keys import Keys
from kp_node.store.selection import Selection
from kp_proto.clock import timestamp
from kp_runtime.database import Database

UNIT_PREFIX = "kp:trace:"


@dataclass(frozen=True)
class SpanTrace:
    """A row of span_traces."""

    id: int
    trace_id: str
    owner: str | None
    key: bytes
    journal: int
    rules: str
    labelled: bool
    size: int
    revision: int
    last_span: float
    run: int | None


_SELECT = f"SELECT {', '.join(SpanTrace.__annotations__)} FROM span_traces"


def trace_key(keys: Keys, owner: str | None, trace_id: str) -> bytes:
    """The owner is part of it, so that no agent can add to or block another's trace."""
    return keys.privacy_unit_key("spans", f"{trace_id} {owner or ''}")


def open_trace(
    db: Database, trace_id: str, owner: str | None, key: bytes, *, journal: int, rules: str, now: float
) -> tuple[int, int]:
    """The id and size of a sender's trace, which is made if it is new."""
    [(id_, size)] = db.execute(
        """INSERT INTO span_traces (trace_id, owner, key, arrived_at, journal, rules, last_span, sealing_key)
           VALUES (?, ?, ?, ?, ?, ?, ?, randomblob(16))
           ON CONFLICT DO UPDATE SET size = size RETURNING id, size""",
        (trace_id, owner, key, timestamp(), journal, rules, now),
    ).fetchall()
    return id_, size


def add(
    db: Database,
    id_: int,
    rows: Iterable[tuple[bytes, str]],
    *,
    rooted: bool,
    labelled: bool,
    settings: OtlpSettings,
    now: float,
) -> None:
    """Add spans, each a digest and its JSON, and say when the trace is next due for assembly."""
    insert = """INSERT OR IGNORE INTO sealed_spans
                SELECT id, ?2, seal(sealing_key, ?3) FROM span_traces WHERE id = ?1"""
    added = sum(len(text) for digest, text in rows if db.execute(insert, (id_, digest, text)).rowcount)
    # A unit that exists is not kept waiting by a stream of late spans: one of them may tighten it.
    db.execute(
        """UPDATE span_traces SET
               rooted = rooted OR :rooted, labelled = labelled OR :labelled, size = size + :added,
               revision = revision + 1, last_span = :now,
               due = CASE WHEN run THEN min(coalesce(due, :settled), :settled)
                          WHEN rooted OR :rooted THEN :settled ELSE :late END
           WHERE id = :id AND (:added OR :rooted > rooted)""",
        {
            "id": id_,
            "rooted": rooted,
            "labelled": labelled,
            "added": added,
            "now": now,
            "settled": now + settings.settle_seconds,
            "late": now + settings.rootless_seconds,
        },
    )


def get(db: Database, id_: int) -> SpanTrace | None:
    row = db.execute(f"{_SELECT} WHERE id = ?", (id_,)).fetchall()
    return SpanTrace(*row[0]) if row else None


def of_run(db: Database, run: int) -> list[SpanTrace]:
    return [SpanTrace(*row) for row in db.execute(f"{_SELECT} WHERE run = ? ORDER BY id", (run,)).fetchall()]


def due(db: Database, now: float, count: int) -> list[int]:
    query = "SELECT id FROM span_traces WHERE due <= ? ORDER BY due LIMIT ?"
    return [id_ for (id_,) in db.execute(query, (now, count)).fetchall()]


def rootless(db: Database, ids: list[int]) -> set[bytes]:
    """The OpenTelemetry ids of those of the traces that have no root."""
    query = "SELECT trace_id FROM span_traces WHERE NOT rooted AND id IN (SELECT value FROM json_each(?))"
    return {bytes.fromhex(trace_id) for (trace_id,) in db.execute(query, (json.dumps(ids),))}


def next_due(db: Database) -> float | None:
    found: float | None = db.value("SELECT min(due) FROM span_traces WHERE due IS NOT NULL")
    return found


def count_due(db: Database, now: float, at_most: int) -> int:
    query = "SELECT count(*) FROM (SELECT 1 FROM span_traces WHERE due <= ? LIMIT ?)"
    return int(db.value(query, (now, at_most)))


def set_due(db: Database, id_: int, when: float | None) -> None:
    db.execute("UPDATE span_traces SET due = ? WHERE id = ?", (when, id_))


def put_off(db: Database, id_: int, until: float) -> None:
    """Its unit, if it has one, is private meanwhile: what could not be read may have asked for that."""
    with db.transaction():
        set_due(db, id_, until)
        db.execute(
            """UPDATE units SET privacy_level = 'private'
               WHERE id = (SELECT unit_id FROM runs WHERE id = (SELECT run FROM span_traces WHERE id = ?))""",
            (id_,),
        )


def pass_outcome_on(db: Database, keys: Keys, trace: SpanTrace, unit_id: str) -> None:
    """An outcome that was reported for a waiting trace goes to the unit that the trace is part of."""
    hashes = [keys.privacy_unit_key("trace", id_) for id_ in (unit_id, UNIT_PREFIX + trace.trace_id)]
    db.execute(
        "UPDATE OR REPLACE outcomes SET key = ? WHERE key = ? AND owner = ?", (*hashes, trace.owner or "")
    )


def read(db: Database, id_: int) -> list[str]:
    query = "SELECT json FROM spans WHERE trace = ? ORDER BY digest"
    return [text for (text,) in db.execute(query, (id_,)).fetchall()]


def drop_messages(db: Database, run: int, span_ids: list[str]) -> None:
    """A later call repeats them all. Keeping each copy would make a long conversation quadratic."""
    db.execute(
        """UPDATE spans SET json = json_remove(json, '$.content')
           WHERE trace IN (SELECT id FROM span_traces WHERE run = ?)
           AND json_extract(json, '$.id') IN (SELECT value FROM json_each(?))""",
        (run, json.dumps(span_ids)),
    )


def discard(db: Database, id_: int) -> None:
    db.execute("DELETE FROM span_traces WHERE id = ?", (id_,))


def count_waiting(db: Database) -> int:
    """How many spans belong to no unit yet."""
    return int(db.value("SELECT count(*) FROM span_traces JOIN sealed_spans ON trace = id WHERE run IS NULL"))


def unit_of_trace(db: Database, owner: str | None, trace_id: str) -> str | None:
    """The id of the unit that this sender's trace is part of, which need not be `kp:trace:` and its own."""
    query = "SELECT unit_id FROM span_traces JOIN runs ON runs.id = run WHERE trace_id = ? AND owner IS ?"
    found: str | None = db.value(query, (trace_id, owner))
    return found


def trace_ids_of_unit(db: Database, unit_id: str) -> list[str]:
    query = "SELECT trace_id FROM runs JOIN span_traces ON run = runs.id WHERE unit_id = ?"
    return [trace_id for (trace_id,) in db.execute(query, (unit_id,))]


def erase_waiting(db: Database, keys: Keys, selection: Selection) -> int:
    """Erase the selected spans that are no unit yet. Returns how many."""
    unit_id, conversation_id = selection.get("unit_id"), selection.get("conversation_id")
    subject_id, agent, before = selection.get("subject_id"), selection.get("agent"), selection.get("before")
    with db.transaction():
        matching = db.execute(
            """SELECT id FROM span_traces WHERE run IS NULL
               AND (?1 IS NULL OR trace_id = ?1) AND (?2 IS NULL OR owner = ?2)
               AND (?3 IS NULL OR arrived_at < ?3)
               AND (?4 IS NULL OR EXISTS (
                   SELECT 1 FROM spans WHERE trace = id AND json_extract(json, '$.conversation') = ?4))
               AND (?5 IS NULL OR EXISTS (
                   SELECT 1 FROM spans WHERE trace = id AND trim(json_extract(json, '$.subject')) = ?5))""",
            (
                unit_id and unit_id.removeprefix(UNIT_PREFIX),
                agent,
                before and timestamp(before),
                conversation_id,
                subject_id and subject_id.strip(),
            ),
        ).fetchall()
        if conversation_id is not None and not (unit_id or subject_id or before):
            # Only its root may name the conversation, and that may be still to come.
            key = _conversation_key(keys, agent, conversation_id)
            db.execute("INSERT OR REPLACE INTO erased_spans VALUES (?, ?)", (key, time.time()))
        return erase(db, (id_ for (id_,) in matching))


def erase(db: Database, ids: Iterable[int]) -> int:
    """Erase traces for good: their late spans are refused."""
    count = 0
    for id_ in ids:
        db.execute(
            "INSERT OR IGNORE INTO erased_spans SELECT key, last_span FROM span_traces WHERE id = ?", (id_,)
        )
        count += db.execute("DELETE FROM sealed_spans WHERE trace = ?", (id_,)).rowcount
        discard(db, id_)
    return count


def is_erased(db: Database, key: bytes) -> bool:
    return bool(db.value("SELECT 1 FROM erased_spans WHERE key = ?", (key,)))


def conversation_erased_at(db: Database, keys: Keys, owner: str | None, conversation_id: str) -> float | None:
    hashes = [_conversation_key(keys, whose, conversation_id) for whose in (owner, None)]
    found: float | None = db.value("SELECT max(at) FROM erased_spans WHERE key IN (?, ?)", hashes)
    return found


def _conversation_key(keys: Keys, owner: str | None, conversation_id: str) -> bytes:
    return keys.privacy_unit_key("spans of", f"{owner or ''} {conversation_id}")
