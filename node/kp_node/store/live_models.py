"""What a daemon that holds local models in memory needs to know of the stored ones."""

from kp_runtime.database import Database


def withdrawals(db: Database, skill: str) -> int:
    """A count that rises whenever one of the skill's traces is erased or hidden from other agents."""
    return int(db.value("SELECT sum(count) FROM withdrawals WHERE skill IN (?, '')", (skill,)) or 0)


def shared_version(db: Database, skill: str) -> int | None:
    version: int | None = db.value("SELECT version FROM shared_models WHERE name = ?", (skill,))
    return version


def stored_label(db: Database, skill: str) -> str | None:
    """What the stored model learned from. Any change to one of those traces deletes it."""
    label: str | None = db.value("SELECT trained_on FROM local_models WHERE skill = ?", (skill,))
    return label


def stored_local(db: Database, skill: str) -> tuple[str, bytes] | None:
    """The stored model, however old, with what it learned from."""
    query = "SELECT trained_on, model FROM local_models WHERE skill = ? AND length(model)"
    return next(iter(db.execute(query, (skill,)).fetchall()), None)
