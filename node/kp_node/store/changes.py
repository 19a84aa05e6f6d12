"""Cheap ways to notice that stored traces have changed."""

from typing import NamedTuple

from kp_runtime.database import Database


class Mark(NamedTuple):
    """Two marks are equal only if no trace was stored, changed or erased between them."""

    newest_seq: int
    newest_change: int


def mark(db: Database) -> Mark:
    query = """SELECT (SELECT coalesce(max(seq), 0) FROM units),
                      (SELECT coalesce(max(number), 0) FROM conversation_changes)"""
    return Mark(*db.execute(query).fetchall()[0])


def conversations_since(db: Database, since: Mark) -> set[int]:
    """Those that have gained a trace, or had one changed or erased."""
    query = """SELECT privacy_unit FROM units WHERE seq > ? AND +privacy_unit IS NOT NULL
               UNION ALL SELECT conversation FROM conversation_changes WHERE number > ?"""
    return {conversation for (conversation,) in db.execute(query, since)}
