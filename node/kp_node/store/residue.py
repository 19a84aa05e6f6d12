"""What deleted rows leave in the database's files: old index segments, gaps in pages, and the log.

The work is noted in the transaction that deletes, so it is still done after a crash.
"""

import subprocess
import sys
import time
from collections.abc import Iterable

from kp_node.store import page_gaps, words
from kp_runtime.database import Database

_ATTEMPTS, _WAIT_MILLISECONDS, _PAUSE_SECONDS = 12, 200, 0.1


def note(db: Database, shards: Iterable[int] = ()) -> None:
    for shard in (*shards, None):
        db.execute("INSERT INTO unfinished_erasures (shard) VALUES (?)", (shard,))


def remains(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM unfinished_erasures LIMIT 1"))


def clear(db: Database) -> bool:
    """Returns False if a reader kept the log from being emptied. Call it outside any transaction."""
    noted = db.execute("SELECT number, shard FROM unfinished_erasures ORDER BY number").fetchall()
    if not noted:
        return True
    last = noted[-1][0]
    for count, shard in enumerate({shard for _, shard in noted} - {None}):
        time.sleep(_PAUSE_SECONDS if count else 0)
        with db.transaction():
            words.purge(db, shard)
            db.execute(
                "UPDATE unfinished_erasures SET shard = NULL WHERE shard = ? AND number <= ?", (shard, last)
            )
    # Twice: the sweep must see the deletions in the file, and the log may meanwhile copy an unswept page.
    if db.sql.conn.in_transaction or not (_empty_log(db) and _sweep(db) and _empty_log(db)):
        return False
    db.execute("DELETE FROM unfinished_erasures WHERE number <= ?", (last,))
    return True


def _sweep(db: Database) -> bool:
    command = [sys.executable, "-I", "-S", page_gaps.__file__, str(db.path)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode == 0


def _empty_log(db: Database) -> bool:
    """A checkpoint holds the write lock while it waits for readers, so it waits briefly and often."""
    usual = db.value("PRAGMA busy_timeout")
    db.execute(f"PRAGMA busy_timeout={_WAIT_MILLISECONDS}")
    try:
        for _ in range(_ATTEMPTS):
            if not db.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                return True
            time.sleep(_PAUSE_SECONDS)
        return False
    finally:
        db.execute(f"PRAGMA busy_timeout={usual}")
