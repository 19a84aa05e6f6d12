"""Reading stored units."""

from collections.abc import Iterator
from typing import Any

from kp_proto.units import ReasoningTrace, load_unit
from kp_runtime.database import Database

# A unit shows the privacy that it asked for or, if it asked for none, the privacy that it has.
WIRE_FORM = """json_set(json, '$.metadata.privacy_level', coalesce(own_privacy_level, privacy_level),
                              '$.metadata.visibility', coalesce(own_visibility, visibility))"""


def export(db: Database, skill: str | None = None) -> Iterator[str]:
    """Each unit's JSON, oldest first."""
    query = (
        f"SELECT {WIRE_FORM} FROM units JOIN bodies USING (seq) WHERE ?1 IS NULL OR skill = ?1 ORDER BY seq"
    )
    for (text,) in db.execute(query, (skill,)):
        yield text


def federated_traces(db: Database, skill: str, privacy_unit: int) -> list[ReasoningTrace]:
    return _traces(db, "privacy_level = 'federated'", skill, privacy_unit)


# Advice goes to every agent, so a trace that only its own agent may read does not shape it.
_ADVISES = "(visibility != 'private' OR owner IS NULL)"


def newest_for_advice(db: Database, skill: str, count: int) -> list[list[ReasoningTrace]]:
    """The traces of a skill's newest privacy units, whatever their level, oldest first."""
    query = (
        f"SELECT privacy_unit FROM units WHERE skill = ? AND privacy_unit AND {_ADVISES} ORDER BY seq DESC"
    )
    newest: dict[int, None] = {}
    cursor = db.execute(query, (skill,))
    while len(newest) < count and (row := cursor.fetchone()):
        newest[row[0]] = None
    cursor.close()
    return [_traces(db, _ADVISES, skill, privacy_unit) for privacy_unit in reversed(newest)]


def last_arrival(db: Database, skill: str) -> int:
    return int(db.value("SELECT coalesce(max(seq), 0) FROM units WHERE skill = ?", (skill,)))


def count_by_level(db: Database) -> list[dict[str, Any]]:
    """How many units there are of each skill and effective level."""
    return db.rows("SELECT skill, privacy_level, count(*) AS units FROM units GROUP BY 1, 2")


def _traces(db: Database, condition: str, skill: str, privacy_unit: int) -> list[ReasoningTrace]:
    query = f"""SELECT json FROM units INDEXED BY units_by_privacy_unit JOIN bodies USING (seq)
                WHERE privacy_unit = ? AND skill = ? AND {condition} ORDER BY seq"""
    units = [load_unit(text) for (text,) in db.execute(query, (privacy_unit, skill)).fetchall()]
    return [unit for unit in units if isinstance(unit, ReasoningTrace)]
