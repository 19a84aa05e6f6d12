"""Backing a node up, and restoring it so that nothing renews a budget."""

import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from kp_node.base.keys import UNIT_SECRET
from kp_node.boundary import anchor, pause
from kp_node.home import CONFIG, DATABASE, ENCODER, KEYS, Home
from kp_node.store import journal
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


def restore(source: Path, path: Path, identity: Path | None = None) -> str:
    """Returns the time of the backup."""
    with restoring(source, path, DATABASE, identity) as (folder, made_at):
        home = Home(folder)
        # An approval may have been cancelled since, or acted on.
        home.db.execute("DELETE FROM approvals WHERE NOT sent")
        _carry_over(home, path)
        anchor.open_epoch(home, f"the node was restored from a backup made at {made_at}")
        journal.record(home.db, "restored", source.name, {"made_at": made_at})
        home.db.close()
    return made_at


def _carry_over(home: Home, replaced: Path) -> None:
    """The same node's newer files, where they can still be read, know what was spent and restricted since."""
    secret = replaced / KEYS / UNIT_SECRET
    if not secret.is_file() or secret.read_bytes() != home.keys.unit_secret:
        return
    for name in (CONFIG, pause.PAUSED):
        if (replaced / name).is_file():
            shutil.copy(replaced / name, home.path)
    new = home.db.sql.conn
    with (
        suppress(KPError, sqlite3.DatabaseError),
        closing(Database(replaced / DATABASE, FORMAT)) as old,
        home.db.transaction(),
    ):
        spent = old.execute("SELECT key, delta FROM privacy_units WHERE spent > 0 OR epsilon = 0")
        new.executemany("INSERT OR IGNORE INTO privacy_units (key, epsilon, delta) VALUES (?, 0, ?)", spent)
        new.executemany(
            """INSERT INTO skills (name, text, operator) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET text = ?2, operator = ?3""",
            old.execute("SELECT name, text, operator FROM skills"),
        )
