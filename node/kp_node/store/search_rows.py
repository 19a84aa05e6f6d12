"""What search and guidance read of units, to keep in memory."""

from collections.abc import Iterator
from typing import NamedTuple

from kp_node.base.keys import Keys
from kp_node.store import privacy_units
from kp_node.store.index import BLOCK_UNITS
from kp_runtime.database import Database


class Authored(NamedTuple):
    seq: int
    id: str
    skill: str
    audience: str
    json: str


def block_stamps(db: Database) -> dict[int, int]:
    """Newest first. A block's stamp changes with any of its units."""
    return dict(db.execute("SELECT block, stamp FROM block_stamps ORDER BY block DESC").fetchall())


def of_block(db: Database, number: int) -> list[tuple[int, float, str, str, str | None, str]]:
    """Each unit's seq, quality, audience, type, skill and domain."""
    return db.execute(
        """SELECT seq, quality, audience, type, skill, domain FROM units
           WHERE seq >= ? AND seq < ? ORDER BY seq""",
        (number * BLOCK_UNITS, (number + 1) * BLOCK_UNITS),
    ).fetchall()


def known_as(db: Database, keys: Keys, id_: str) -> list[int]:
    """The seqs of the units with this id, or loaded under it, or that name it as their conversation."""
    found = db.execute(
        """SELECT seq FROM units WHERE id = ?1 OR log_id = ?1
           UNION SELECT seq FROM units JOIN bodies USING (seq)
           WHERE privacy_unit = ?2 AND json ->> '$.x_conversation_id' = ?1""",
        (id_, privacy_units.of_conversation(db, keys, id_)),
    )
    return [seq for (seq,) in found]


def authored_stamp(db: Database) -> int:
    return int(db.value("SELECT stamp FROM authored_stamp"))


def authored(db: Database) -> Iterator[Authored]:
    """Patterns and procedures, the most used first."""
    query = """SELECT seq, id, skill, audience, json
               FROM units INDEXED BY authored_units JOIN bodies USING (seq)
               WHERE privacy_unit IS NULL ORDER BY json ->> '$.performance.uses' DESC"""
    return map(Authored._make, db.execute(query))
