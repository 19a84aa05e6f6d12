"""A home as one tar file, taken while its daemon runs. It holds keys, so only its owner can read it."""

import io
import json
import shutil
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from kp_proto.clock import timestamp
from kp_proto.errors import ValidationError
from kp_runtime.database import Database
from kp_runtime.files import daemon_lock, writing_private

_LABEL = "backup.json"


def write_backup(database: Database, names: Iterable[str], target: Path) -> None:
    """Save the database as it is at one moment, with the named files and folders beside it."""
    home = database.path.parent
    if target.exists():
        raise ValidationError(f"{target} exists already: give the backup a new name")
    with tempfile.TemporaryDirectory(dir=home, prefix=".draft-") as scratch:
        copy = Path(scratch) / database.path.name
        with closing(sqlite3.connect(copy)) as connection:
            database.sql.conn.backup(connection)
        with (
            writing_private(target) as file,
            tarfile.open(fileobj=file, mode="w", dereference=True) as archive,
        ):
            label = json.dumps({"database": copy.name, "made_at": timestamp()}).encode()
            header = tarfile.TarInfo(_LABEL)
            header.size = len(label)
            archive.addfile(header, io.BytesIO(label))
            for path in (copy, *(home / name for name in names)):
                archive.add(path, path.name)


@contextmanager
def restoring(source: Path, home: Path, database: str) -> Iterator[tuple[Path, str]]:
    """Yield the unpacked folder and the backup's time. The folder becomes the home if the block succeeds.

    Nothing is deleted: what was in the home is moved into `replaced-…` inside it.
    """
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with daemon_lock(home), tempfile.TemporaryDirectory(dir=home, prefix=".draft-") as scratch:
        folder = Path(scratch)
        made_at = _unpack(source, folder, database)
        yield folder, made_at
        kept = (".draft-", "replaced-", "daemon.lock")
        if old := [path for path in home.iterdir() if not path.name.startswith(kept)]:
            aside = Path(tempfile.mkdtemp(dir=home, prefix=f"replaced-{timestamp()[:10]}-"))
            for path in sorted(old, key=lambda path: path.name != database):
                shutil.move(path, aside)
        # The database goes first and comes last, so that an interrupted restore is never taken for a home.
        for path in sorted(folder.iterdir(), key=lambda path: path.name == database):
            path.rename(home / path.name)


def replaced_folders(home: Path) -> list[Path]:
    return sorted(home.glob("replaced-*"))


def _unpack(source: Path, folder: Path, database: str) -> str:
    try:
        with tarfile.open(source, "r:*") as archive:
            archive.extractall(folder, filter="data")
        label = json.loads((folder / _LABEL).read_bytes())
        if label["database"] != database:
            raise ValidationError(f"{source} is a backup of the other program")
        with closing(
            sqlite3.connect(f"{(folder / database).absolute().as_uri()}?mode=rw", uri=True)
        ) as connection:
            if connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError
    except (tarfile.TarError, EOFError, sqlite3.DatabaseError, ValueError, KeyError, FileNotFoundError):
        source.stat()
        raise ValidationError(f"{source} is not a backup, or is damaged or cut short") from None
    (folder / _LABEL).unlink()
    for path in folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return str(label["made_at"])
