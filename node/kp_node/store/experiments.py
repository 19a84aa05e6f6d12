"""Experiments that withhold advice, and the conversations that take part. None of it leaves."""

import hmac
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from kp_node.store import journal
from kp_node.store.privacy_units import IN_USE
from kp_proto.clock import timestamp
from kp_proto.errors import ConflictError, NotFoundError
from kp_runtime.database import Database

Arm = Literal["advised", "withheld"]


@dataclass(frozen=True)
class Experiment:
    id: int
    skill: str
    share: float
    secret: bytes
    started_at: str
    stopped_at: str | None

    def arm_of(self, conversation_id: str) -> Arm:
        """The same for every question of a conversation, and across restarts. No agent can foresee it."""
        digest = hmac.digest(self.secret, conversation_id.encode(errors="replace"), "sha256")
        return "withheld" if int.from_bytes(digest[:8]) < self.share * 2**64 else "advised"


def running(db: Database, skill: str) -> Experiment | None:
    rows = db.execute("SELECT * FROM experiments WHERE skill = ? AND stopped_at IS NULL", (skill,)).fetchall()
    return Experiment(*rows[0]) if rows else None


def listing(db: Database) -> list[Experiment]:
    return [Experiment(*row) for row in db.execute("SELECT * FROM experiments ORDER BY skill").fetchall()]


def start(db: Database, skill: str, share: float) -> Experiment:
    """It takes the place of the skill's last experiment."""
    with db.transaction():
        if running(db, skill):
            raise ConflictError(f"an experiment on {skill!r} is running: see `kp-node experiment stop`")
        db.execute("DELETE FROM experiments WHERE skill = ?", (skill,))
        [row] = db.execute(
            "INSERT INTO experiments (skill, share, secret, started_at) VALUES (?, ?, ?, ?) RETURNING *",
            (skill, share, secrets.token_bytes(32), timestamp()),
        ).fetchall()
        journal.record(db, "experiment started", skill, {"share": share})
    return Experiment(*row)


def stop(db: Database, skill: str) -> None:
    with db.transaction():
        if not running(db, skill):
            raise NotFoundError(f"no experiment on {skill!r} is running")
        db.execute("UPDATE experiments SET stopped_at = ? WHERE skill = ?", (timestamp(), skill))
        journal.record(db, "experiment stopped", skill, {})


def enrol(db: Database, participants: Iterable[tuple[bytes, int, Arm]]) -> None:
    """Each is a key, an experiment's id and an arm."""
    with db.transaction():
        db.sql.conn.executemany(
            """INSERT OR IGNORE INTO participants (key, experiment, arm)
               SELECT ?1, id, ?3 FROM experiments WHERE id = ?2""",
            participants,
        )


def unmeasured(db: Database, experiment: int) -> list[tuple[bytes, int, str]]:
    """The key, privacy unit and state of each participant whose traces changed since they were read."""
    query = f"""SELECT key, conversation, (
                    SELECT revision || ' ' || (SELECT max(seq) FROM units WHERE privacy_unit = conversation)
                    FROM privacy_units WHERE id = conversation) AS state
                FROM (SELECT key, measured_on, {IN_USE} AS conversation
                      FROM participants JOIN privacy_units USING (key) WHERE experiment = ?)
                WHERE state IS NOT measured_on"""
    return db.execute(query, (experiment,)).fetchall()


def save_results(db: Database, experiment: int, measured: Iterable[tuple[str, str | None, bytes]]) -> None:
    """Each is a state, the results and a key. A participant that was erased meanwhile stays so."""
    with db.transaction():
        db.sql.conn.executemany(
            "UPDATE participants SET measured_on = ?, results = ? WHERE key = ? AND experiment = ?",
            ((*each, experiment) for each in measured),
        )


def results(db: Database, experiment: int) -> Iterator[tuple[Arm, str]]:
    query = "SELECT arm, results FROM participants WHERE experiment = ? AND results IS NOT NULL"
    return iter(db.execute(query, (experiment,)))
