"""Backing a node up, and restoring it so that nothing renews a budget."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from kp_node.boundary import anchor
from kp_node.home import CONFIG, DATABASE, ENCODER, KEYS, Home
from kp_node.store import journal
from kp_runtime.backup import restoring, write_backup


def back_up(home: Home, target: Path) -> None:
    """The anchor is left out, so a backup that is merely unpacked cannot share."""
    write_backup(home.db, (CONFIG, KEYS, ENCODER), target)
    journal.record(home.db, "backed up", target.name, {})


def restore(source: Path, path: Path) -> str:
    """Returns the time of the backup."""
    with restoring(source, path, DATABASE) as (folder, made_at):
        home = Home(folder)
        # An approval may have been cancelled since, or acted on.
        home.db.execute("DELETE FROM approvals WHERE NOT sent")
        _remember_spent(home, path / DATABASE)
        anchor.open_epoch(home, f"the node was restored from a backup made at {made_at}")
        journal.record(home.db, "restored", source.name, {"made_at": made_at})
        home.db.close()
    return made_at


def _remember_spent(home: Home, replaced: Path) -> None:
    """Where the database being replaced can still be read, it knows what was spent after the backup."""
    with (
        suppress(sqlite3.DatabaseError),
        closing(sqlite3.connect(f"{replaced.absolute().as_uri()}?mode=rw", uri=True)) as old,
        home.db.transaction(),
    ):
        spent = old.execute("SELECT key, delta FROM privacy_units WHERE spent > 0 OR epsilon = 0")
        home.db.sql.conn.executemany(
            "INSERT OR IGNORE INTO privacy_units (key, epsilon, delta) VALUES (?, 0, ?)", spent
        )
