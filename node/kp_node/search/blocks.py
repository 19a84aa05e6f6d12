"""What search needs of every unit, as arrays that are kept in memory and read again when they change."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kp_node.search.query import Query
from kp_node.store.index import BLOCK_UNITS
from kp_node.store.visibility import Reader, may_read
from kp_runtime.database import Database

_IN_BLOCK = f"seq BETWEEN ?1 * {BLOCK_UNITS} AND (?1 + 1) * {BLOCK_UNITS} - 1 ORDER BY seq"


@dataclass(frozen=True)
class _Vectors:
    rows: NDArray[np.int8]
    lengths: NDArray[np.float32]


class Block:
    """The units whose seqs share a stamp."""

    def __init__(self, db: Database, number: int, stamp: int) -> None:
        self.number, self.stamp = number, stamp
        query = f"""SELECT seq, quality, audience, type, skill, domain
                    FROM units JOIN vectors USING (seq) WHERE {_IN_BLOCK}"""
        rows = db.execute(query, (number,)).fetchall()
        self.seqs = np.array([row[0] for row in rows], np.int64)
        self._qualities = np.array([row[1] for row in rows], np.float64)
        # Few units differ in what the filters test, so each distinct combination is tested once.
        self._kinds: dict[tuple[str, str, str | None, str], int] = {}
        self._kind_of = np.array(
            [self._kinds.setdefault(row[2:], len(self._kinds)) for row in rows], np.int16
        )
        self.vectors: _Vectors | None = None

    def allowed(self, reader: Reader, query: Query) -> NDArray[np.bool_]:
        """Which units the reader may see and the query's filters let through."""
        passes = [
            may_read(reader, audience)
            and (not query.types or type_ in query.types)
            and query.skill in (None, skill)
            and query.domain in (None, domain)
            for audience, type_, skill, domain in self._kinds
        ]
        return np.array(passes, np.bool_)[self._kind_of] & (self._qualities >= (query.min_quality or 0))

    def cosines(
        self, db: Database, vector: NDArray[np.float32], wanted: NDArray[np.bool_], *, keep: bool
    ) -> NDArray[np.float32]:
        """The similarity of each wanted unit to a vector of unit length."""
        if keep:
            self.vectors = self.vectors or self._read_vectors(db)
        if self.vectors is None:
            vectors = self._read_vectors(db, None if wanted.all() else self.seqs[wanted])
        elif wanted.all():
            vectors = self.vectors
        else:
            vectors = _Vectors(self.vectors.rows[wanted], self.vectors.lengths[wanted])
        # Not `@`: BLAS rounds a row by its position, which would order equal units arbitrarily.
        cosines: NDArray[np.float32] = np.vecdot(vectors.rows.astype(np.float32), vector) / vectors.lengths
        return cosines

    def _read_vectors(self, db: Database, only: NDArray[np.int64] | None = None) -> _Vectors:
        where = _IN_BLOCK if only is None else "seq IN (SELECT value FROM json_each(?)) ORDER BY seq"
        which = self.number if only is None else str(only.tolist())
        found = db.execute(f"SELECT vector FROM vectors WHERE {where}", (which,)).fetchall()
        rows = np.frombuffer(b"".join([row[0] for row in found]), np.int8).reshape(len(found), -1)
        wide = rows.astype(np.float32)
        return _Vectors(rows, np.sqrt(np.maximum(np.vecdot(wide, wide), 1)))


_kept: WeakKeyDictionary[Database, dict[int, Block]] = WeakKeyDictionary()


def newest_first(db: Database) -> Iterator[Block]:
    """Every block that has units, as the caller's read transaction sees it."""
    kept = _kept.setdefault(db, {})
    for number, stamp in _stamps(db).items():
        block = kept.get(number)
        if block is None or block.stamp != stamp:
            block = kept[number] = Block(db, number, stamp)
        if len(block.seqs):
            yield block


def drop_stale(db: Database) -> None:
    if kept := _kept.get(db):
        stamps = _stamps(db)
        for number, block in kept.copy().items():
            if block.stamp != stamps.get(number):
                kept.pop(number, None)


def _stamps(db: Database) -> dict[int, int]:
    return dict(db.execute("SELECT block, stamp FROM block_stamps ORDER BY block DESC").fetchall())
