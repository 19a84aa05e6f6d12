"""The keys of the database and of backups."""

from typing import TYPE_CHECKING

from kp_node.cli.context import open_home
from kp_runtime.key_commands import encryption_app

if TYPE_CHECKING:
    from kp_runtime.database import Database


def _record(db: "Database", change: str) -> None:
    from kp_node.store import journal

    journal.record(db, "encryption changed", "", {"change": change})


app = encryption_app(lambda context: open_home(context, apply_policy=False).db, _record)
