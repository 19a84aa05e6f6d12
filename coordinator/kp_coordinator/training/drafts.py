"""A cycle's model so far. Nodes have paid for its rounds, so it is kept however the cycle ends.

A model from a few rounds is a poor one. So one that stopped in its first half is not published: it is held,
and the next cycle starts from it, with the budget that is left.
"""

import json
import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kp_coordinator.training import models, timetable
from kp_proto.advisor import Shape
from kp_proto.layout import Weights
from kp_runtime.database import Database

_ENOUGH = 0.5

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


def starting_weights(database: Database, model: str, shape: Shape) -> Weights | None:
    """What the model's next cycle starts from."""
    if held := _held(database, model):
        old, weights = Shape(tuple(json.loads(held["tools"])), held["encoder"]), held["weights"]
    elif last := models.latest(database, model):
        old, weights = Shape(tuple(last.tools), last.encoder), last.weights
    else:
        return None
    return shape.carry_over(old, old.decode(weights))


def publish(
    database: Database, cycle: int, draft: Draft, *, learned: bool = True
) -> models.ModelVersion | None:
    """Account for the cycle in the timetable, and publish its model if it has got far enough.

    Returns the current version then. If the cycle `learned` nothing and the tools are the same, that is the
    one that the model already had.
    """
    with database.transaction():
        database.execute("DELETE FROM drafts WHERE cycle = ?", [cycle])
        (row,) = database.rows("SELECT model, requested_at FROM cycles WHERE id = ?", [cycle])
        name, record = row["model"], None
        held = _held(database, name)
        share = draft.rounds / draft.planned_rounds + (held["share"] if held else 0)
        if draft.weights is not None and share <= _ENOUGH:
            shape, base = draft.shape, models.find(database, name).version
            database.execute(
                "INSERT OR REPLACE INTO held_drafts VALUES (?, ?, ?, ?, ?, ?)",
                [name, base, json.dumps(shape.tools), shape.encoder, draft.weights, share],
            )
        elif draft.weights is not None:
            database.execute("DELETE FROM held_drafts WHERE model = ?", [name])
            record = _publish_if_changed(database, name, draft, draft.weights, learned or bool(held))
        # A cycle that stopped in its first half has left most of the budget for the next slot.
        if 2 * draft.rounds > draft.planned_rounds:
            timetable.note_spending(database, name, datetime.fromisoformat(row["requested_at"]), draft.signal)
    return record


def publish_orphans(database: Database) -> None:
    """Publish or hold what a killed daemon had saved. The caller holds the daemon's lock."""
    for cycle, tools, encoder, *rest in database.execute("SELECT * FROM drafts ORDER BY cycle").fetchall():
        if record := publish(database, cycle, Draft(Shape(tuple(json.loads(tools)), encoder), *rest)):
            _log.info("%s: published version %d from an interrupted cycle", record.model, record.version)


def _publish_if_changed(
    database: Database, name: str, draft: Draft, weights: bytes, learned: bool
) -> models.ModelVersion:
    last, shape = models.latest(database, name), draft.shape
    if last and not learned and (tuple(last.tools), last.encoder) == (shape.tools, shape.encoder):
        return models.history(database, name)[0]
    lost, notes = _changes(last, shape)
    if lost:
        timetable.start_over(database, name)
    if draft.rounds < draft.planned_rounds:
        notes.append(f"stopped after {draft.rounds} of {draft.planned_rounds} rounds")
    return models.publish(database, name, shape, weights, "; ".join(notes))


def _held(database: Database, model: str) -> dict[str, Any] | None:
    """The held draft, unless a rollback has replaced the version that it built on."""
    query = "SELECT * FROM held_drafts WHERE model = ? AND base IS ?"
    return next(iter(database.rows(query, [model, models.find(database, model).version])), None)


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
