"""Backing a node up, and restoring it so that nothing renews a budget."""

import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kp_node.base.keys import UNIT_SECRET
from kp_node.boundary import anchor, pause
from kp_node.home import CONFIG, DATABASE, ENCODER, KEYS, Home
from kp_node.store import carry_over, journal
from kp_node.store.schema import FORMAT
from kp_proto.errors import KPError
from kp_runtime.backup import restoring, write_backup
from kp_runtime.database import Database
from kp_runtime.sqlite import sqlite3


def back_up(home: Home, target: Path, recipients: Sequence[str] = ()) -> int:
    """The anchor is left out, so a backup that is merely unpacked cannot share."""
    count = write_backup(home.db, (CONFIG, KEYS, ENCODER), target, recipients)
    journal.record(home.db, "backed up", target.name, {"recipients": count})
    return count


@dataclass(frozen=True)
class Restored:
    made_at: str
    carried_over: bool
    """Whether the node's own newer database was there and could be read."""


def restore(source: Path, path: Path, identity: Path | None = None) -> Restored:
    with restoring(source, path, DATABASE, identity) as (folder, made_at):
        home = Home(folder)
        carry_over.cancel_permissions(home.db)
        carried_over = _carry_over(home, path)
        anchor.open_epoch(home, f"the node was restored from a backup made at {made_at}")
        journal.record(home.db, "restored", source.name, {"made_at": made_at, "carried_over": carried_over})
        home.db.close()
    return Restored(made_at, carried_over)


def _carry_over(home: Home, replaced: Path) -> bool:
    """The same node's newer files, where they can still be read, know what was spent and restricted since."""
    secret = replaced / KEYS / UNIT_SECRET
    if not secret.is_file() or secret.read_bytes() != home.keys.unit_secret:
        return False
    for name in (CONFIG, pause.PAUSED):
        if (replaced / name).is_file():
            shutil.copy(replaced / name, home.path)
    steps = (carry_over.decisions, carry_over.unit_levels, partial(carry_over.budgets, keys=home.keys))
    done = 0
    with suppress(KPError, sqlite3.DatabaseError), closing(Database(replaced / DATABASE, FORMAT)) as old:
        for step in steps:
            # Damage is a usual reason to restore, and one unreadable table must not cost the others.
            with suppress(sqlite3.DatabaseError), home.db.transaction():
                step(home.db, old)
                done += 1
    return done == len(steps)
