"""A home as one tar file, taken while its daemon runs, and encrypted with age if recipients are named.

The database inside is encrypted under a key of its own, which the tar file holds with the home's other keys.
"""

import io
import json
import os
import shutil
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kp_proto.clock import timestamp
from kp_proto.errors import KPError, ValidationError
from kp_runtime import age, cipher, database_key, drafts, replacing
from kp_runtime.database import Database, encrypt_replaced
from kp_runtime.database_key import KEYS, PLAIN, WRAPPED
from kp_runtime.files import daemon_lock, writing_private
from kp_runtime.recipients import RECIPIENTS, standing_recipients
from kp_runtime.sqlite import sqlite3

_LABEL = "backup.json"
_COPY_BYTES = 1 << 20


def write_backup(
    database: Database, names: Iterable[str], target: Path, recipients: Sequence[str] = ()
) -> int:
    """Save the database as it is at one moment, with the named files and folders beside it.

    Returns the number of recipients: these, and the home's standing ones.
    """
    home, key = database.path.parent, database_key.new_key()
    readers = [age.parse_recipient(text) for text in {*recipients, *standing_recipients(database.keys)}]
    if target.exists():
        raise ValidationError(f"{target} exists already: give the backup a new name")
    if not readers and (source := database_key.source_of(database.keys)):
        raise ValidationError(
            f"the database is protected by {source}, and this backup would not be: "
            "name a recipient with --to, or make one with `encryption backup-key`"
        )

    def without_database_key(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if member.name in (f"{KEYS}/{PLAIN}", f"{KEYS}/{WRAPPED}") else member

    def pack(file: BinaryIO) -> None:
        with tarfile.open(fileobj=file, mode="w|", dereference=True, bufsize=_COPY_BYTES) as archive:
            archive.copybufsize = _COPY_BYTES  # type: ignore[attr-defined]
            _add(archive, _LABEL, io.BytesIO(label))
            _add(archive, database.path.name, copy)
            for name in names:
                archive.add(home / name, name, filter=without_database_key)
            _add(archive, f"{KEYS}/{PLAIN}", io.BytesIO(database_key.as_text([key])))

    with _nameless_copy(database, key) as copy, writing_private(target) as file:
        label = json.dumps({"database": database.path.name, "made_at": timestamp()}).encode()
        age.encrypt(pack, file, readers) if readers else pack(file)
    return len(readers)


@contextmanager
def restoring(
    source: Path, home: Path, database: str, identity: Path | None = None
) -> Iterator[tuple[Path, str]]:
    """Yield the unpacked folder and the backup's time. The folder becomes the home if the block succeeds.

    Nothing is deleted: what was in the home is moved into `replaced-…` inside it.
    """
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with daemon_lock(home), drafts.draft_folder(home) as folder:
        drafts.delete_abandoned(home)
        replacing.undo_interrupted(home, database)
        made_at = _unpack(source, folder, database, identity)
        yield folder, made_at
        with suppress(FileNotFoundError):
            shutil.copy(home / KEYS / RECIPIENTS, folder / KEYS)
        with suppress(KPError):  # the secret may be what was lost; `doctor` says where the key is
            if kept_in := database_key.source_of(home / KEYS):
                database_key.move(folder / KEYS, kept_in)
        replacing.replace_home(home, folder, database)
        encrypt_replaced(home / database)


@contextmanager
def _nameless_copy(database: Database, key: bytes) -> Iterator[BinaryIO]:
    """The copy loses its name while it is still empty, so no way of ending the process leaves it behind."""
    with ExitStack() as stack:
        with drafts.draft_folder(database.path.parent) as folder:
            file = stack.enter_context((folder / "copy").open("x+b"))
            connection = stack.enter_context(closing(cipher.connect(folder / "copy", key)))
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
            connection.execute("PRAGMA journal_mode=OFF")
        connection.execute("PRAGMA synchronous=OFF")
        database.sql.conn.backup(connection)
        connection.close()
        yield file


def _add(archive: tarfile.TarFile, name: str, content: BinaryIO) -> None:
    header = tarfile.TarInfo(name)
    header.size, header.mode = content.seek(0, os.SEEK_END), 0o600
    content.seek(0)
    archive.addfile(header, content)


@contextmanager
def _decrypted(source: Path, identity: Path | None) -> Iterator[BinaryIO]:
    with source.open("rb") as file:
        if not file.peek(len(age.MAGIC)).startswith(age.MAGIC):
            yield file
        elif identity is None:
            raise ValidationError(f"{source} is encrypted: name a recipient's private key with --identity")
        else:
            with age.decrypting(file, age.read_identities(identity)) as plain:
                yield plain


def _unpack(source: Path, folder: Path, database: str, identity: Path | None) -> str:
    try:
        with _decrypted(source, identity) as file, tarfile.open(fileobj=file, mode="r|*") as archive:
            archive.extractall(folder, filter="data")
        (folder / KEYS / WRAPPED).unlink(missing_ok=True)  # a backup must not name a command to run
        label = json.loads((folder / _LABEL).read_bytes())
        if label["database"] != database:
            raise ValidationError(f"{source} is a backup of the other program")
        key = cipher.key_that_opens(folder / database, database_key.read(folder / KEYS))
        with closing(cipher.connect(folder / database, key)) as connection:
            if connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError
    except (tarfile.TarError, EOFError, sqlite3.DatabaseError, ValueError, KeyError, FileNotFoundError):
        source.stat()
        raise ValidationError(f"{source} is not a backup, or is damaged or cut short") from None
    (folder / _LABEL).unlink()
    for path in folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return str(label["made_at"])
