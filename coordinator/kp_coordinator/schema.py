"""The coordinator's database. Commands and the daemon meet here, so every command works without a daemon."""

from importlib.resources import files

from kp_runtime.database import Database, Format

_MIGRATIONS = sorted((files("kp_coordinator") / "migrations").iterdir(), key=lambda file: file.name)

FORMAT = Format(
    application_id=int.from_bytes(b"KPCO"),
    migrations=[file.read_text(encoding="utf-8") for file in _MIGRATIONS],
)


def revision(database: Database) -> int:
    return int(database.value("SELECT number FROM revision"))


def advance_revision(database: Database) -> None:
    database.execute("UPDATE revision SET number = number + 1")
