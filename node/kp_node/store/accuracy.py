"""How each version of a shared model did on this node's held-out traces. It never leaves."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from kp_proto.clock import timestamp
from kp_runtime.database import Database


@dataclass(frozen=True)
class Measurement:
    version: int
    measured_at: str
    examples: int
    local: float
    shared: float
    mixed: float


def record(db: Database, skill: str, version: int, held_out: Mapping[str, object]) -> None:
    """A later measurement of a version replaces an earlier one."""
    row = {"skill": skill, "version": version, "measured_at": timestamp(), **held_out}
    db.sql.table("accuracy").insert(row, replace=True)


def by_skill(db: Database) -> dict[str, list[Measurement]]:
    """Oldest first."""
    found = defaultdict(list)
    for skill, *row in db.execute("SELECT * FROM accuracy ORDER BY skill, version"):
        found[skill].append(Measurement(*row))
    return dict(found)


def unmeasured(db: Database) -> list[tuple[str, int]]:
    """The name and version of each present shared model that has no measurement."""
    query = "SELECT name, version FROM shared_models EXCEPT SELECT skill, version FROM accuracy"
    return db.execute(query).fetchall()
