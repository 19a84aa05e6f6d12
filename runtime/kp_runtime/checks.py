"""What both programs' `doctor` commands share."""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import typer

from kp_proto.limits import MIB
from kp_runtime import database_key
from kp_runtime.database import Database
from kp_runtime.recipients import standing_recipients
from kp_runtime.sqlite import sqlite3
from kp_runtime.terminal import print_json, say

_LEAST_FREE_BYTES = 500 * MIB


@dataclass
class Check:
    name: str
    ok: bool
    detail: str
    remedy: str | None = None

    def __post_init__(self) -> None:
        if self.ok:
            self.remedy = None


def permissions(home: Path) -> Check:
    for path in (home, *home.rglob("*")):
        status = path.stat() if path.exists() else None
        if status and status.st_uid != os.geteuid():
            return Check(
                "permissions", False, f"{path} is another user's", "run as the owner, or `chown -R` it"
            )
        if status and status.st_mode & 0o077:
            return Check("permissions", False, f"others can use {path}", f"run `chmod -R go= {home}`")
    return Check("permissions", True, "only the owner has access")


def disk_space(home: Path) -> Check:
    free = shutil.disk_usage(home).free
    remedy = f"free at least {_LEAST_FREE_BYTES // MIB} MiB"
    return Check("disk space", free >= _LEAST_FREE_BYTES, f"{free // MIB:,} MiB free", remedy)


def integrity(database: Database, remedy: str) -> Check:
    """Reads every page, which also checks its authentication code, and compares each index with its table."""
    try:
        verdict = database.value("PRAGMA integrity_check(1)")
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    return Check("database", verdict == "ok", "sound" if verdict == "ok" else verdict, remedy)


def encryption(database: Database) -> Iterator[Check]:
    """Says what each key protects against, which depends on where it is kept."""
    if source := database_key.source_of(database.keys):
        detail = f"the database cannot be read without {source}, even from a copy of the whole folder"
    else:
        detail = (
            f"a copy of the database alone cannot be read; one of the whole folder can, since the key is in "
            f"{database.keys} (see `encryption move-key`)"
        )
    yield Check("encryption", True, detail)
    if recipients := standing_recipients(database.keys):
        yield Check("backups", True, f"encrypted to {', '.join(recipients)}")
    else:
        yield Check("backups", True, "without --to, one holds its own keys (see `encryption backup-key`)")


def report(checks: Iterable[Check], as_json: bool) -> None:
    """Print each check as it is made, and exit with status 1 if any failed."""
    made = []
    for check in checks:
        made.append(check)
        if not as_json:
            say(f"{'ok  ' if check.ok else 'FAIL'}  {check.name}: {check.detail}")
            if check.remedy:
                say(f"      Remedy: {check.remedy}")
    if as_json:
        print_json([asdict(check) for check in made])
    raise typer.Exit(not all(check.ok for check in made))
