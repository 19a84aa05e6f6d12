"""The word index: an FTS5 table for each run of units.

FTS5 keeps a deleted row's words until its whole table is rewritten. With small tables that takes a moment,
however many units are stored, and so does each merge while they are written.
"""

from collections.abc import Iterable, Mapping
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from kp_node.store import rewriting
from kp_runtime.database import Database

_SHARD_UNITS = 16_384
_OPTIONS = (
    "words, detail=none, content='', contentless_delete=1, tokenize='porter unicode61 remove_diacritics 2'"
)


def shard_of(seq: int) -> int:
    return seq // _SHARD_UNITS


def put(db: Database, words: Mapping[int, str]) -> None:
    for shard, seqs in groupby(sorted(words), shard_of):
        db.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS words_{shard} USING fts5({_OPTIONS})")
        rows = ((seq, words[seq]) for seq in seqs)
        db.sql.conn.executemany(f"INSERT OR REPLACE INTO words_{shard} (rowid, words) VALUES (?, ?)", rows)


def delete(db: Database, seqs: Iterable[int]) -> set[int]:
    """Take units out of the results. Returns the shards that hold their words until `purge`."""
    existing = _shards(db)
    indexed = [seq for seq in sorted(seqs) if shard_of(seq) in existing]
    for seq in indexed:
        db.execute(f"DELETE FROM words_{shard_of(seq)} WHERE rowid = ?", (seq,))
    return set(map(shard_of, indexed))


def purge(db: Database, shard: int) -> None:
    db.execute(f"INSERT INTO words_{shard} (words_{shard}) VALUES ('optimize')")
    for part in ("data", "idx"):
        rewriting.rewrite(db, f"words_{shard}_{part}")


def matching(db: Database, expression: str) -> NDArray[np.int64]:
    """The seqs that match an FTS5 expression, in order."""
    # One string for each shard: a row for each match takes several times as long.
    query = "SELECT group_concat(rowid) FROM words_{0} WHERE words_{0} MATCH ?"
    found = (db.value(query.format(shard), (expression,)) for shard in _shards(db))
    return np.sort(np.fromstring(",".join(filter(None, found)), np.int64, sep=","))


def _shards(db: Database) -> set[int]:
    query = "SELECT substr(name, 7) FROM sqlite_schema WHERE name GLOB 'words_*[0-9]'"
    return {int(number) for (number,) in db.execute(query)}
