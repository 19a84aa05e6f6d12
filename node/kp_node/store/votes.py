"""Agents' verdicts on units. They are kept apart from the units, so that nothing that leaves holds one."""

from typing import Any

from kp_runtime.database import Database


def cast(db: Database, unit_id: str, agent: str, valid: bool, feedback: str | None) -> None:
    """An agent has one vote on a unit: its latest."""
    db.execute(
        "INSERT OR REPLACE INTO votes SELECT seq, ?, ?, ? FROM units WHERE id = ?",
        (agent, valid, feedback, unit_id),
    )


def on(db: Database, unit_id: str) -> list[dict[str, Any]]:
    rows = db.rows(
        "SELECT votes.agent, valid, feedback FROM votes JOIN units USING (seq) WHERE id = ? ORDER BY 1",
        (unit_id,),
    )
    return [row | {"valid": bool(row["valid"])} for row in rows]
