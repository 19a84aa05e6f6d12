"""Cheap ways to notice that stored traces have changed."""

from typing import NamedTuple

from kp_runtime.database import Database


class Mark(NamedTuple):
    """Two marks are equal only if no trace was stored, changed or erased between them."""

    newest_seq: int
    changes: int


def mark(db: Database) -> Mark:
    query = "SELECT (SELECT coalesce(max(seq), 0) FROM units), count FROM conversation_changes"
    return Mark(*db.execute(query).fetchall()[0])


def conversations_added_to(db: Database, since: Mark) -> set[int]:
    query = "SELECT privacy_unit FROM units WHERE seq > ? AND +privacy_unit IS NOT NULL"
    return {conversation for (conversation,) in db.execute(query, (since.newest_seq,))}
