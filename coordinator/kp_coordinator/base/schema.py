"""The coordinator's database. Commands and the daemon meet here, so every command works without a daemon."""

from importlib.resources import files

from kp_runtime.database import Database, Format

FORMAT = Format.read(b"KPCO", files("kp_coordinator.base") / "migrations")


def revision(database: Database) -> int:
    return int(database.value("SELECT number FROM revision"))


def advance_revision(database: Database) -> None:
    database.execute("UPDATE revision SET number = number + 1")
