"""The shared models that the coordinator published, and the local ones that never leave."""

from kp_proto.wire.membership_pb2 import Model
from kp_runtime.database import Database


def shared_versions(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT name, version FROM shared_models ORDER BY name").fetchall())


def read_shared(db: Database, name: str) -> Model | None:
    stored = db.value("SELECT model FROM shared_models WHERE name = ?", (name,))
    return None if stored is None else Model.FromString(stored)


def save_shared(db: Database, model: Model) -> None:
    row = {"name": model.name, "version": model.version, "model": model.SerializeToString()}
    db.sql.table("shared_models").insert(row, replace=True)


def drop_shared(db: Database, name: str) -> None:
    db.execute("DELETE FROM shared_models WHERE name = ?", (name,))


def read_local(db: Database, skill: str, trained_on: str) -> bytes | None:
    """The local model, if it was trained on what is there now."""
    stored: bytes | None = db.value(
        "SELECT model FROM local_models WHERE skill = ? AND trained_on = ?", (skill, trained_on)
    )
    return stored


def begin_local(db: Database, skill: str, trained_on: str) -> None:
    """Make the row that `finish_local` fills. Changing or erasing one of the skill's units deletes it."""
    db.sql.table("local_models").insert(
        {"skill": skill, "trained_on": trained_on, "model": b""}, replace=True
    )


def finish_local(db: Database, skill: str, trained_on: str, model: bytes) -> None:
    """Keep the model, unless a unit that it learned from has gone since `begin_local`."""
    db.execute(
        "UPDATE local_models SET model = ? WHERE skill = ? AND trained_on = ?", (model, skill, trained_on)
    )
