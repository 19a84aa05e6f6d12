"""Each unit's meaning, as 8-bit integers, in a table for each shard."""

import json
from collections.abc import Iterable
from itertools import groupby
from typing import cast

import numkong
import numpy as np
from numpy.typing import NDArray

from kp_node.store import rewriting
from kp_node.store.shards import shard_of
from kp_runtime.database import Database

Vector = NDArray[np.int8]


def quantised(vector: NDArray[np.float32]) -> Vector:
    scaled: Vector = np.rint(vector * (127 / (float(np.abs(vector).max()) or 1))).astype(np.int8)
    return scaled


def products(rows: NDArray[np.int8], other: NDArray[np.int8]) -> NDArray[np.float64]:
    """Each row's exact dot product with one vector, or with the same row of another matrix."""
    return np.asarray(numkong.dot(rows, other), np.float64).reshape(-1)


def square(vector: Vector) -> float:
    return cast(float, numkong.dot(vector, vector))


def create(db: Database, shard: int) -> None:
    db.execute(f"CREATE TABLE vectors_{shard} (seq INTEGER PRIMARY KEY, vector BLOB NOT NULL) STRICT")


def put(db: Database, seq: int, vector: Vector) -> None:
    db.execute(f"INSERT OR REPLACE INTO vectors_{shard_of(seq)} VALUES (?, ?)", (seq, vector.tobytes()))


def read(db: Database, seqs: Iterable[int], width: int) -> NDArray[np.int8]:
    """A row for each of the units, in order of seq."""
    found: list[bytes] = []
    for shard, some in groupby(sorted(seqs), shard_of):
        query = (
            f"SELECT vector FROM vectors_{shard} WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq"
        )
        found += [vector for (vector,) in db.execute(query, (json.dumps(list(some)),))]
    return np.frombuffer(b"".join(found), np.int8).reshape(len(found), width)


def delete(db: Database, seq: int) -> None:
    db.execute(f"DELETE FROM vectors_{shard_of(seq)} WHERE seq = ?", (seq,))


def purge(db: Database, shard: int) -> None:
    rewriting.rewrite(db, f"vectors_{shard}")
