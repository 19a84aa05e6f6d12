"""Saving a home while it runs, and putting it back without repeating anything that a node has seen."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kp_coordinator.base.authority import KEY_FILES, Authority
from kp_coordinator.base.home import DATABASE, SETTINGS, Home
from kp_coordinator.base.schema import FORMAT
from kp_coordinator.membership import members
from kp_coordinator.training import models
from kp_proto.clock import timestamp
from kp_runtime.backup import restoring, write_backup
from kp_runtime.database import Database
from kp_runtime.database_key import KEYS


@dataclass(frozen=True)
class Restored:
    made_at: str
    members: list[str]


def backup(home: Home, target: Path, recipients: Sequence[str] = ()) -> int:
    return write_backup(home.database, (SETTINGS, KEYS, *KEY_FILES), target, recipients)


def restore(source: Path, path: Path, identity: Path | None = None) -> Restored:
    with restoring(source, path, DATABASE, identity) as (folder, made_at):
        Authority(folder)  # refuses a backup whose keys cannot be read
        database = Database(folder / DATABASE, FORMAT)
        try:
            with database.transaction():
                _break_with_the_past(database)
            return Restored(made_at, [member.name for member in members.active(database)])
        finally:
            database.close()


def _break_with_the_past(database: Database) -> None:
    """Counters jump to the clock, which runs faster than they can: what they reached since is unknown."""
    milliseconds = time.time_ns() // 10**6
    database.execute("UPDATE revision SET number = max(number + 1, ?)", [milliseconds * 1000])
    database.execute("UPDATE version_floor SET number = max(number, ?)", [milliseconds])
    for model in models.listings(database):
        if model.version:
            models.republish(database, model.name, model.version, "restored from a backup")
    database.execute("UPDATE pool SET epoch = randomblob(8)")
    # An invitation that was open then may have been used or withdrawn since.
    database.execute(
        "UPDATE members SET invitation_expires_at = min(invitation_expires_at, ?) WHERE identity IS NULL",
        [timestamp()],
    )
