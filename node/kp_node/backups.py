"""Backing a node up, and restoring it so that nothing renews a budget."""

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
        anchor.open_epoch(home, f"the node was restored from a backup made at {made_at}")
        journal.record(home.db, "restored", source.name, {"made_at": made_at})
        home.db.close()
    return made_at
