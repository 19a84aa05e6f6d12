"""Reading stored units. Whatever is read for an agent goes through `entries`, which checks visibility."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kp_node.store.histories import without_repeats
from kp_node.store.visibility import Reader, may_read
from kp_proto.clock import timestamp
from kp_proto.errors import NotFoundError
from kp_proto.units import ReasoningTrace, Unit, load_unit
from kp_runtime.database import Database

# A unit shows the privacy that it has, which may be stricter than what it asked for.
WIRE_FORM = "json_set(json, '$.metadata.privacy_level', privacy_level, '$.metadata.visibility', visibility)"

POOL = "pool"
"""The owner of the units that are mirrored from the pool. No agent has this id, so none can change them."""

OWN = f"owner IS NOT '{POOL}'"


@dataclass(frozen=True)
class Entry:
    """A stored unit, with its effective privacy."""

    id: str
    json: str
    type: str
    skill: str | None
    owner: str | None
    privacy_level: str
    visibility: str
    created_at: str
    updated_at: str


def entries(db: Database, reader: Reader, condition: str, **values: object) -> Iterator[Entry]:
    """The units that meet an SQL condition and that the reader may see, oldest first."""
    db.sql.register_function(may_read, deterministic=True)
    query = f"""SELECT id, {WIRE_FORM}, type, skill, owner, privacy_level, visibility,
                       stored_at, coalesce(updated_at, stored_at)
                FROM units JOIN bodies USING (seq) WHERE {condition}
                AND may_read(:reader, audience) ORDER BY seq"""
    return (Entry(*row) for row in db.execute(query, values | {"reader": reader}))


def get(db: Database, id_: str, reader: Reader) -> Entry:
    """Another agent's private unit gives the same error as one that does not exist."""
    found = list(entries(db, reader, "id = :id", id=id_))
    if not found:
        raise NotFoundError("no unit has this id")
    return found[0]


def log_id_of(unit: Unit) -> str | None:
    """The id of the chat log that a trace was made from, where that is not its conversation id too."""
    log_id = getattr(unit, "x_log_id", None)
    return log_id if isinstance(log_id, str) else None


def from_log(db: Database, log_id: str) -> list[str]:
    return [id_ for (id_,) in db.execute("SELECT id FROM units WHERE log_id = ?", (log_id,))]


def load(db: Database, seq: int) -> Unit:
    return load_unit(db.value("SELECT json FROM bodies WHERE seq = ?", (seq,)))


def rewrite(db: Database, seq: int, unit: Unit) -> None:
    """Change a stored body. Triggers drop it from any cycle in progress and from the local model."""
    metadata = unit.metadata
    db.execute("UPDATE bodies SET json = ? WHERE seq = ?", (unit.to_json(), seq))
    db.execute(
        "UPDATE units SET domain = ?, quality = ?, agent = coalesce(owner, ?), updated_at = ? WHERE seq = ?",
        (metadata.task_domain, metadata.quality_score, metadata.agent_id, timestamp(), seq),
    )


def federated_traces(db: Database, skill: str, privacy_unit: int) -> list[ReasoningTrace]:
    return without_repeats(_traces(db, "privacy_level = 'federated'", skill, privacy_unit))


# Advice goes to every agent, so a trace that only its own agent may read does not shape it.
_ADVISES = "(visibility != 'private' OR owner IS NULL)"


def newest_for_advice(db: Database, skill: str, count: int) -> list[list[ReasoningTrace]]:
    """The traces of a skill's newest privacy units, whatever their level, oldest first."""
    return [for_advice(db, skill, privacy_unit) for privacy_unit in newest_conversations(db, skill, count)]


def for_advice(db: Database, skill: str, privacy_unit: int) -> list[ReasoningTrace]:
    return without_repeats(_traces(db, _ADVISES, skill, privacy_unit))


def all_traces(db: Database, skill: str, privacy_unit: int) -> list[ReasoningTrace]:
    return _traces(db, "TRUE", skill, privacy_unit)


def newest_conversations(db: Database, skill: str, count: int) -> list[int]:
    """The privacy units that last gained a trace which may shape advice, oldest first."""
    query = (
        f"SELECT privacy_unit FROM units WHERE skill = ? AND privacy_unit AND {_ADVISES} ORDER BY seq DESC"
    )
    newest: dict[int, None] = {}
    cursor = db.execute(query, (skill,))
    while len(newest) < count and (row := cursor.fetchone()):
        newest[row[0]] = None
    cursor.close()
    return list(reversed(newest))


def last_arrival(db: Database, skill: str) -> int:
    query = "SELECT seq FROM units WHERE skill = ? AND privacy_unit ORDER BY seq DESC LIMIT 1"
    return int(db.value(query, (skill,)) or 0)


def count_by_level(db: Database) -> list[dict[str, Any]]:
    """How many units there are of each skill and effective level."""
    return db.rows(
        """SELECT nullif(skill, '') AS skill, privacy_level, sum(units) AS units FROM unit_counts
           WHERE units > 0 GROUP BY unit_counts.skill, privacy_level"""
    )


def _traces(db: Database, condition: str, skill: str, privacy_unit: int) -> list[ReasoningTrace]:
    query = f"""SELECT json FROM units INDEXED BY units_by_privacy_unit JOIN bodies USING (seq)
                WHERE privacy_unit = ? AND skill = ? AND {condition} ORDER BY seq"""
    units = [load_unit(text) for (text,) in db.execute(query, (privacy_unit, skill)).fetchall()]
    return [unit for unit in units if isinstance(unit, ReasoningTrace)]
