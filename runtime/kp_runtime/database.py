"""A durable, encrypted SQLite database with a format version. A commit survives `kill -9` and power loss."""

import fcntl
import runpy
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, Self

import sqlite_utils

from kp_proto.errors import KPError
from kp_proto.limits import MIB
from kp_runtime import cipher, database_key, drafts
from kp_runtime.files import taking_turns
from kp_runtime.sqlite import sqlite3

Parameters = Sequence[Any] | dict[str, Any]
Step = str | Callable[["Database"], None]

OPENING_LOCK = "database.lock"
"""Held while a process finds the key and migrates, so that the others wait however long that takes."""

_PRAGMAS = (
    "synchronous=FULL",
    "secure_delete=ON",
    "foreign_keys=ON",
    f"journal_size_limit={8 * MIB}",
)


class DatabaseError(KPError):
    code = "DATABASE_ERROR"


@dataclass(frozen=True)
class Format:
    """Migration N is the steps that take format N to format N + 1. A released one is never edited."""

    application_id: int
    migrations: Sequence[Sequence[Step]]
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """What the schema's views and triggers call."""

    @classmethod
    def read(cls, application: bytes, folder: Traversable, **functions: Callable[..., Any]) -> Self:
        """Each folder inside is one migration. Its files, run by name, are SQL or define `migrate(db)`."""

        def inside(parent: Traversable) -> list[Traversable]:
            children = (child for child in parent.iterdir() if child.name != "__pycache__")
            return sorted(children, key=lambda child: child.name)

        def step(file: Traversable) -> Step:
            if file.name.endswith(".py"):
                return lambda db: runpy.run_path(str(file))["migrate"](db)
            return file.read_text("utf-8")

        migrations = [[step(file) for file in inside(migration)] for migration in inside(folder)]
        return cls(int.from_bytes(application), migrations, functions)


class Database:
    """One file, opened at the newest format, with a connection for each thread that uses it.

    Its key is in `keys`, by default the folder of that name beside it. A plain file is encrypted first.
    """

    def __init__(
        self, path: Path, format_: Format, *, create: bool = False, keys: Path | None = None
    ) -> None:
        if create:
            path.touch(mode=0o600)  # SQLite gives its -wal and -shm files the same mode
        elif not path.exists():
            raise DatabaseError(f"{path} is missing: restore it from a backup")
        self.path = path
        self.keys = keys or path.parent / database_key.KEYS
        self._key: bytes
        self._format = format_
        self._local = threading.local()
        self._in_use = ExitStack()
        weakref.finalize(self, self._in_use.close)
        try:
            with taking_turns(path.parent / OPENING_LOCK):
                self._open(create)
                # `replace_key` must not swap the file under a process that knows only the old key.
                self._folder = self._in_use.enter_context(drafts.locked(path.parent, fcntl.LOCK_SH))
        except sqlite3.DatabaseError as error:
            raise DatabaseError(f"cannot open {path}: {self._explain(error)}") from error

    @property
    def sql(self) -> sqlite_utils.Database:
        """This thread's connection."""
        try:
            database: sqlite_utils.Database = self._local.database
        except AttributeError:
            database = self._local.database = self._connect(self.path, "journal_mode=WAL")
        return database

    @property
    def in_transaction(self) -> bool:
        return bool(self.sql.conn.in_transaction)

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
        if database := vars(self._local).pop("database", None):
            database.close()

    def move_key(self, source: database_key.Source | None) -> None:
        with taking_turns(self.path.parent / OPENING_LOCK):
            database_key.move(self.keys, source)

    def replace_key(self) -> None:
        """Encrypt the file under a new key. After a kill at any point, one of the two kept keys opens it."""
        self.close()
        with taking_turns(self.path.parent / OPENING_LOCK):
            try:
                fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                source, key = database_key.source_of(self.keys), database_key.new_key()
                with cipher.replacing(self.path, self._key, key):
                    database_key.write(self.keys, [key, self._key], source)
                self._key = key
                database_key.write(self.keys, [key], source)
            except BlockingIOError:
                raise DatabaseError(f"{self.path} is in use: stop the daemon and other commands") from None
            finally:
                fcntl.flock(self._folder, fcntl.LOCK_SH)

    def _connect(self, path: Path, *pragmas: str) -> sqlite_utils.Database:
        connection = cipher.connect(path, self._key)
        for pragma in (*_PRAGMAS, *pragmas):
            connection.execute(f"PRAGMA {pragma}")
        for name, function in self._format.functions.items():
            connection.create_function(name, -1, function, deterministic=True)
        return sqlite_utils.Database(connection, execute_plugins=False)

    def _open(self, create: bool) -> None:
        if not create:
            drafts.delete_abandoned(self.path.parent)
        if not (create or self.path.stat().st_size):
            raise DatabaseError(f"{self.path} is empty: restore it from a backup")
        keys = database_key.read(self.keys)
        key = cipher.key_that_opens(self.path, keys) if self.path.stat().st_size else None
        self._key = key or (keys[0] if keys else database_key.new_key())
        if keys != [self._key]:
            database_key.write(self.keys, [self._key], database_key.source_of(self.keys))
        if key:
            self._migrate(create)
            return
        encrypt_replaced(self.path)
        # The copy is migrated before it takes the file's place, so a failure leaves the home as it was.
        with cipher.replacing(self.path, None, self._key) as copy:
            self._local.database = self._connect(copy, "journal_mode=TRUNCATE", "synchronous=OFF")
            try:
                self._migrate(create)
            finally:
                self.close()
        self.value("PRAGMA user_version")  # enters WAL mode while no other process is opening the file

    def _migrate(self, create: bool) -> None:
        format_, version = self._format, self.value("PRAGMA user_version")
        newest = len(format_.migrations)
        if self.value("PRAGMA application_id") != format_.application_id and (version or not create):
            raise DatabaseError(
                f"{self.path} is empty or another program's database: restore it from a backup"
            )
        if version > newest:
            raise DatabaseError(f"{self.path} has format {version}, and this release reads {newest}: upgrade")
        if version == newest:
            return
        with self.transaction():
            for migration in format_.migrations[version:]:
                for step in migration:
                    self.sql.executescript(step) if isinstance(step, str) else step(self)
            self.execute(f"PRAGMA application_id={format_.application_id}")
            self.execute(f"PRAGMA user_version={newest}")
        self.sql.conn.executescript("PRAGMA incremental_vacuum")

    def _explain(self, error: sqlite3.DatabaseError) -> str:
        if "not a database" in str(error):
            return f"it is damaged, or its key is not in {self.keys}; put the key back or restore a backup"
        if "locked" in str(error):
            return "another program has it open; stop the daemon of the earlier release first"
        return str(error)


def encrypt_replaced(path: Path) -> None:
    """Encrypt the plain databases that restores set aside beside this one. A damaged one stays as it is."""
    for old in path.parent.glob(f"replaced-*/{path.name}"):
        folder = old.parent / database_key.KEYS
        with suppress(KPError, sqlite3.DatabaseError):
            drafts.delete_abandoned(old.parent)
            keys = database_key.read(folder)
            if cipher.key_that_opens(old, keys) is None:
                with cipher.replacing(old, None, key := database_key.new_key()):
                    database_key.write(folder, [key], None)
