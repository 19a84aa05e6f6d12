"""What deleted rows leave in the database's files: old index segments, copies in pages, and the log.

The work is noted in the transaction that deletes, so it is still done after a crash.
"""

import time
from collections.abc import Iterable

from kp_node.store import index, rewriting
from kp_node.store.batches import Pace
from kp_runtime.database import Database
from kp_runtime.files import taking_turns
from kp_runtime.sqlite import sqlite3

_ATTEMPTS, _WAIT_MILLISECONDS, _PAUSE_SECONDS = 12, 200, 0.1
_PAGES_AT_ONCE = 256

# Every other table is rewritten after an erasure, so a new one is safe until it is listed here.
_NOT_REWRITTEN = frozenset(
    (
        # Sealed under keys that are rewritten.
        *("sealed_bodies", "sealed_spans"),
        # Keyed hashes and numbers, which outlive the text on purpose.
        *("privacy_units", "spend_transfers", "erased_traces", "erased_spans", "run_points"),
        *("conversation_marks", "histories", "subjects", "restrictions", "conversation_changes"),
        # The record of what left and what was decided, from which erasure deletes nothing.
        *("ledger", "ledger_tree", "rosters", "roster_units", "checkpoints", "receipts", "receipted"),
        *("journal", "shared_models", "unfinished_erasures"),
        # Mostly masked gradients. It is rewritten only when a unit whose text was sent is erased.
        "ledger_bytes",
    )
)


def queue_wipe(db: Database, shards: Iterable[int] = ()) -> None:
    for shard in (*shards, None):
        db.execute("INSERT INTO unfinished_erasures (shard) VALUES (?)", (shard,))


def remains(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM unfinished_erasures LIMIT 1"))


def wipe(db: Database) -> str | None:
    """Returns what kept it from finishing, with the remedy. Call it outside any transaction."""
    if not remains(db):
        return None
    if db.sql.conn.in_transaction:
        return "a transaction is open"
    try:
        # Those who wait their turn find that one wipe has served them all.
        with taking_turns(db.path.with_name("erasure.lock")):
            if _wipe(db):
                return None
    except sqlite3.OperationalError as error:
        if "full" not in str(error):
            raise
        _empty_log(db)
        return (
            "the disk has no room to rewrite the tables: forget more or free some space, and run this again"
        )
    return "the write-ahead log could not be emptied: end the program that reads it, and run this again"


def _wipe(db: Database) -> bool:
    noted = db.execute("SELECT number, shard, sent_text FROM unfinished_erasures ORDER BY number").fetchall()
    if not noted:
        return True
    return_free_pages(db)
    last, pace = noted[-1][0], Pace()
    for shard in sorted({shard for _, shard, _ in noted} - {None}):
        with pace.step(), rewriting.transaction(db):
            index.purge(db, shard)
            db.execute(
                "UPDATE unfinished_erasures SET shard = NULL WHERE shard = ? AND number <= ?", (shard, last)
            )
    tables = _tables_with_text(db) + ["ledger_bytes"] * any(sent_text for _, _, sent_text in noted)
    while tables:
        with pace.step(), rewriting.transaction(db):
            rewriting.rewrite(db, tables.pop())
            while tables and not db.value(f"SELECT 1 FROM {tables[-1]} LIMIT 1 OFFSET 100"):
                rewriting.rewrite(db, tables.pop())  # small ones share a commit
    return_free_pages(db)
    if not _empty_log(db):
        return False
    db.execute("DELETE FROM unfinished_erasures WHERE number <= ?", (last,))
    return True


def return_free_pages(db: Database) -> None:
    """Shrink the file a little at a time, so that the log stays small and no writer waits long."""
    if db.sql.conn.in_transaction:
        return  # a script would commit it
    pace = Pace()
    for _ in range(0, db.value("PRAGMA freelist_count"), _PAGES_AT_ONCE):
        with pace.step():
            db.sql.conn.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
    db.value("PRAGMA wal_checkpoint(PASSIVE)")


def _tables_with_text(db: Database) -> list[str]:
    query = """SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'
               AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '*_[0-9]*'"""  # shards are purged one by one
    return sorted({name for (name,) in db.execute(query)} - _NOT_REWRITTEN)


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
