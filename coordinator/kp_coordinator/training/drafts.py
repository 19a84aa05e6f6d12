"""A cycle's model so far. Nodes have paid for its rounds, so it is published however the cycle ends."""

import json
import logging
from dataclasses import dataclass
from datetime import datetime

from kp_coordinator.training import models, timetable
from kp_proto.advisor import Shape
from kp_runtime.database import Database

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Draft:
    shape: Shape
    weights: bytes | None  # None while every round has been void
    rounds: int
    planned_rounds: int
    signal: float


def save(database: Database, cycle: int, draft: Draft) -> None:
    shape, figures = draft.shape, (draft.rounds, draft.planned_rounds, draft.signal)
    database.execute(
        "INSERT OR REPLACE INTO drafts VALUES (?, ?, ?, ?, ?, ?, ?)",
        [cycle, json.dumps(shape.tools), shape.encoder, draft.weights, *figures],
    )


def publish(database: Database, cycle: int, draft: Draft) -> models.Record | None:
    """Account for the cycle in the timetable, and publish its model if it has one."""
    with database.transaction():
        database.execute("DELETE FROM drafts WHERE cycle = ?", [cycle])
        (row,) = database.rows("SELECT model, requested_at FROM cycles WHERE id = ?", [cycle])
        name, record = row["model"], None
        if draft.weights is not None:
            lost, notes = _changes(models.latest(database, name), draft.shape)
            if lost:
                timetable.start_over(database, name)
            if draft.rounds < draft.planned_rounds:
                notes.append(f"stopped after {draft.rounds} of {draft.planned_rounds} rounds")
            record = models.publish(database, name, draft.shape, draft.weights, "; ".join(notes))
        # A cycle that stopped in its first half has left most of the budget for the next slot.
        if 2 * draft.rounds > draft.planned_rounds:
            timetable.note_spending(database, name, datetime.fromisoformat(row["requested_at"]), draft.signal)
    return record


def publish_orphans(database: Database) -> None:
    """Publish what a killed daemon had saved. The caller holds the daemon's lock."""
    for cycle, tools, encoder, *rest in database.execute("SELECT * FROM drafts ORDER BY cycle").fetchall():
        if record := publish(database, cycle, Draft(Shape(tuple(json.loads(tools)), encoder), *rest)):
            _log.info("%s: published version %d from an interrupted cycle", record.model, record.version)


def _changes(last: models.Version | None, shape: Shape) -> tuple[bool, list[str]]:
    """Whether all that the last version had learned is lost, and what to tell the operator."""
    if last is None:
        return False, []
    if last.encoder != shape.encoder:
        return True, ["started from nothing, because the encoder changed"]
    old, new = set(last.tools), set(shape.tools)
    if not old & new:
        return True, ["started from nothing, because every tool changed"]
    return False, [f"tools: {len(new - old)} added, {len(old - new)} removed"] if old != new else []
