"""SQLCipher files: opening one, and putting a copy under a new key in its place."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from kp_runtime.drafts import draft_folder
from kp_runtime.sqlite import sqlite3

_LOCK_WAIT_SECONDS = 60
_CACHED_STATEMENTS = 512


def connect(path: Path, key: bytes | None) -> sqlite3.Connection:
    """Open a file that exists. No key opens a plain one, as the first release wrote."""
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode=rw",
        uri=True,
        timeout=_LOCK_WAIT_SECONDS,
        isolation_level=None,
        cached_statements=_CACHED_STATEMENTS,
    )
    connection.execute("PRAGMA cipher_log_level=NONE")  # it would repeat each error on standard error
    if key is not None:
        connection.execute(f'PRAGMA key="{_literal(key)}"')
    connection.execute("PRAGMA temp_store=MEMORY")  # temporary files are not encrypted
    return connection


def key_that_opens(path: Path, keys: Iterable[bytes]) -> bytes | None:
    """None for a plain file. SQLite is asked, since closing the file ourselves would drop its locks."""
    for key in keys:
        with closing(connect(path, key)) as connection:
            try:
                connection.execute("PRAGMA schema_version")
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                continue
            return key
    with closing(connect(path, None)) as connection:
        connection.execute("PRAGMA schema_version")
    return None


@contextmanager
def replacing(path: Path, old_key: bytes | None, key: bytes) -> Iterator[Path]:
    """Yield a copy under `key`, which takes the file's place at once if the block succeeds.

    A kill before that leaves the file as it was. It fails if another connection has the file open.
    """
    with closing(connect(path, old_key)) as connection, draft_folder(path.parent) as folder:
        # Leaving WAL mode empties and deletes the log, which must not be replayed into the copy.
        connection.execute("PRAGMA busy_timeout=2000")
        connection.execute("PRAGMA locking_mode=EXCLUSIVE")
        connection.execute("PRAGMA journal_mode=DELETE")
        connection.executescript("BEGIN EXCLUSIVE; COMMIT")
        copy = folder / path.name
        _export(connection, copy, key)
        yield copy
        _sync(copy)
        copy.replace(path)
        for suffix in ("-wal", "-shm"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)
        _sync(path.parent)


def _export(connection: sqlite3.Connection, copy: Path, key: bytes) -> None:
    copy.touch(mode=0o600)
    connection.execute("ATTACH ? AS copy KEY ?", (copy.absolute().as_uri(), _literal(key)))
    for pragma in ("auto_vacuum=INCREMENTAL", "journal_mode=OFF", "synchronous=OFF"):
        connection.execute(f"PRAGMA copy.{pragma}")
    connection.execute("SELECT sqlcipher_export('copy')").fetchall()
    for name in ("user_version", "application_id"):  # the export leaves them out
        [(value,)] = connection.execute(f"PRAGMA main.{name}")
        connection.execute(f"PRAGMA copy.{name}={value}")
    connection.execute("DETACH copy")


def _literal(key: bytes) -> str:
    """In this form SQLCipher takes the key as it is, and does not stretch it like a password."""
    return f"x'{key.hex()}'"


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
