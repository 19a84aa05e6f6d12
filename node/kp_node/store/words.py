"""The word index: an FTS5 table for each shard.

FTS5 keeps a deleted row's words until its whole table is rewritten. With small tables that takes a moment,
however many units are stored, and so does each merge while they are written.
"""

from collections.abc import Mapping
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from kp_node.store import rewriting
from kp_node.store.shards import existing, shard_of
from kp_runtime.database import Database

_OPTIONS = (
    "words, detail=none, content='', contentless_delete=1, tokenize='porter unicode61 remove_diacritics 2'"
)


def create(db: Database, shard: int) -> None:
    db.execute(f"CREATE VIRTUAL TABLE words_{shard} USING fts5({_OPTIONS})")
    # Otherwise a small deletion can set off a large merge, for which a full disk has no room.
    db.execute(f"INSERT INTO words_{shard} (words_{shard}, rank) VALUES ('deletemerge', 0)")


def put(db: Database, words: Mapping[int, str]) -> None:
    for shard, seqs in groupby(sorted(words), shard_of):
        rows = ((seq, words[seq]) for seq in seqs)
        db.sql.conn.executemany(f"INSERT OR REPLACE INTO words_{shard} (rowid, words) VALUES (?, ?)", rows)


def delete(db: Database, seq: int) -> None:
    db.execute(f"DELETE FROM words_{shard_of(seq)} WHERE rowid = ?", (seq,))


def purge(db: Database, shard: int) -> None:
    db.execute(f"INSERT INTO words_{shard} (words_{shard}) VALUES ('optimize')")
    for part in ("data", "idx"):
        rewriting.rewrite(db, f"words_{shard}_{part}")


def matching(db: Database, expression: str) -> NDArray[np.int64]:
    """The seqs that match an FTS5 expression, in order."""
    # One string for each shard: a row for each match takes several times as long.
    query = "SELECT group_concat(rowid) FROM words_{0} WHERE words_{0} MATCH ?"
    found = (db.value(query.format(shard), (expression,)) for shard in existing(db))
    return np.sort(np.fromstring(",".join(filter(None, found)), np.int64, sep=","))
