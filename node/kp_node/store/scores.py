"""How advice did on each new conversation. Scores never leave, and triggers erase them with their traces."""

from collections.abc import Iterable
from typing import NamedTuple

from kp_proto.limits import MAX_SCORES
from kp_runtime.database import Database


class State(NamedTuple):
    """Of a stored conversation."""

    revision: int
    last_seq: int
    was_released: bool
    """Whether any of its budget is spent, so that a shared model may have trained on it."""


def state_of(db: Database, conversation: int) -> State:
    # A restore cannot know what was spent after the backup, and sets ε to 0.
    query = """SELECT revision, (SELECT coalesce(max(seq), 0) FROM units WHERE privacy_unit = ?1),
                      spent > 0 OR epsilon = 0 FROM privacy_units WHERE id = ?1"""
    return State(*db.execute(query, (conversation,)).fetchall()[0])


def scored_through(db: Database, skill: str) -> int:
    return int(db.value("SELECT seq FROM scored_through WHERE skill = ?", (skill,)) or 0)


def skills_with(db: Database, traces: int) -> list[str]:
    """The skills that have at least so many units."""
    query = "SELECT skill FROM unit_counts WHERE skill != '' GROUP BY skill HAVING sum(units) >= ?"
    return [skill for (skill,) in db.execute(query, (traces,)).fetchall()]


def save(db: Database, skill: str, through: int, scores: Iterable[tuple[int, State, str]]) -> None:
    """Keep each conversation's score, unless one of its traces has changed or gone since it was read."""
    with db.transaction():
        for conversation, state, score in scores:
            if state_of(db, conversation).revision == state.revision:
                db.execute(
                    "REPLACE INTO scores (conversation, skill, score) VALUES (?, ?, ?)",
                    (conversation, skill, score),
                )
        db.execute(
            """DELETE FROM scores WHERE skill = ?1 AND number <= (
                   SELECT number FROM scores WHERE skill = ?1 ORDER BY number DESC LIMIT 1 OFFSET ?2)""",
            (skill, MAX_SCORES),
        )
        db.execute(
            "REPLACE INTO scored_through SELECT skill, ? FROM unit_counts WHERE skill = ? LIMIT 1",
            (through, skill),
        )


def of_skill(db: Database, skill: str) -> list[str]:
    query = "SELECT score FROM scores WHERE skill = ? ORDER BY number"
    return [score for (score,) in db.execute(query, (skill,)).fetchall()]
