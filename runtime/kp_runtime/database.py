"""A durable SQLite database with a format version. A commit survives `kill -9` and power loss."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, Self

import sqlite_utils

from kp_proto.errors import KPError

Parameters = Sequence[Any] | dict[str, Any]

_LOCK_WAIT_SECONDS = 60
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "secure_delete=ON",
    "foreign_keys=ON",
    "temp_store=MEMORY",
)


class DatabaseError(KPError):
    code = "DATABASE_ERROR"


@dataclass(frozen=True)
class Format:
    """Migration N is the SQL that takes format N to format N + 1. A released one is never edited."""

    application_id: int
    migrations: Sequence[str]

    @classmethod
    def read(cls, application: bytes, folder: Traversable) -> Self:
        """Each folder inside is one migration, made of its SQL files in order of name."""

        def inside(parent: Traversable) -> list[Traversable]:
            return sorted(parent.iterdir(), key=lambda child: child.name)

        scripts = ("\n".join(file.read_text("utf-8") for file in inside(step)) for step in inside(folder))
        return cls(int.from_bytes(application), list(scripts))


class Database:
    """One file, opened at the newest format, with a connection for each thread that uses it."""

    def __init__(self, path: Path, format_: Format, *, create: bool = False) -> None:
        if create:
            path.touch(mode=0o600)  # SQLite gives its -wal and -shm files the same mode
        elif not path.exists():
            raise DatabaseError(f"{path} is missing: restore it from a backup")
        self.path = path
        self._local = threading.local()
        try:
            self._migrate(format_, create)
        except sqlite3.DatabaseError as error:
            raise DatabaseError(f"cannot open {path}: {error}") from error

    @property
    def sql(self) -> sqlite_utils.Database:
        """This thread's connection."""
        try:
            database: sqlite_utils.Database = self._local.database
        except AttributeError:
            uri = f"{self.path.absolute().as_uri()}?mode=rw"
            connection = sqlite3.connect(uri, uri=True, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
            database = self._local.database = sqlite_utils.Database(connection, execute_plugins=False)
        return database

    def execute(self, statement: str, parameters: Parameters = ()) -> sqlite3.Cursor:
        return self.sql.execute(statement, parameters)

    def rows(self, statement: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        return list(self.sql.query(statement, parameters))

    def value(self, statement: str, parameters: Parameters = ()) -> Any:
        """The first column of the first row, or None."""
        found = self.execute(statement, parameters).fetchall()
        return found[0][0] if found else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock from the start, so that what was checked is still true at the commit.

        Inside another transaction it is a savepoint.
        """
        if self.sql.conn.in_transaction:
            with self.sql.atomic():
                yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.sql.commit()
        finally:
            self.sql.rollback()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read the database as it is at one moment, without holding up any writer."""
        self.execute("SAVEPOINT snapshot")
        try:
            yield
        finally:
            self.execute("RELEASE snapshot")

    def close(self) -> None:
        """Close this thread's connection. Other threads' close when they end."""
        self.sql.close()
        del self._local.database

    def _migrate(self, format_: Format, create: bool) -> None:
        newest = len(format_.migrations)
        version = self.value("PRAGMA user_version")
        if self.value("PRAGMA application_id") != format_.application_id and (version or not create):
            raise DatabaseError(
                f"{self.path} is empty or another program's database: restore it from a backup"
            )
        if version > newest:
            raise DatabaseError(f"{self.path} has format {version}, and this release reads {newest}: upgrade")
        if version == newest:
            return
        with self.transaction():
            # Read again under the lock: another process may have migrated meanwhile.
            for migration in format_.migrations[self.value("PRAGMA user_version") :]:
                self.sql.executescript(migration)
            self.execute(f"PRAGMA application_id={format_.application_id}")
            self.execute(f"PRAGMA user_version={newest}")
