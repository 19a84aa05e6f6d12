"""What search needs of every unit, as arrays that are kept in memory and read again when they change."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kp_node.search.query import Query
from kp_node.store import search_rows, vectors
from kp_node.store.visibility import Reader, may_read
from kp_runtime.database import Database


@dataclass(frozen=True)
class Meanings:
    rows: NDArray[np.int8]
    scales: NDArray[np.float32]
    """What makes each row of unit length."""

    @classmethod
    def of(cls, rows: NDArray[np.int8]) -> "Meanings":
        squares = vectors.products(rows, rows).astype(np.float32)
        return cls(rows, np.reciprocal(np.sqrt(np.maximum(squares, 1))))

    def cosines(self, query: "Meanings") -> NDArray[np.float32]:
        """Products of whole numbers are exact, so equal units get equal scores wherever they stand."""
        cosines = vectors.products(self.rows, query.rows[0]).astype(np.float32)
        cosines *= self.scales * query.scales[0]
        return cosines


class Block:
    """The units whose seqs share a stamp."""

    def __init__(self, db: Database, number: int, stamp: int) -> None:
        self.stamp = stamp
        rows = search_rows.of_block(db, number)
        self.seqs = np.array([row[0] for row in rows], np.int64)
        self._qualities = np.array([row[1] for row in rows], np.float64)
        # Few units differ in what the filters test, so each distinct combination is tested once.
        self._kinds: dict[tuple[str, str, str | None, str], int] = {}
        self._kind_of = np.array(
            [self._kinds.setdefault(row[2:], len(self._kinds)) for row in rows], np.int16
        )
        self._meanings: Meanings | None = None

    def allowed(self, reader: Reader, query: Query) -> NDArray[np.bool_]:
        """Which units the reader may see and the query's filters let through."""
        passes = [
            may_read(reader, audience)
            and (not query.types or type_ in query.types)
            and query.skill in (None, skill)
            and query.domain in (None, domain)
            for audience, type_, skill, domain in self._kinds
        ]
        allowed = np.ones(len(self.seqs), np.bool_) if all(passes) else np.take(passes, self._kind_of)
        return allowed & (self._qualities >= query.min_quality) if query.min_quality else allowed

    def meanings(self, db: Database, width: int, *, keep: bool) -> Meanings:
        meanings = self._meanings or Meanings.of(vectors.read(db, self.seqs.tolist(), width))
        self._meanings = meanings if keep else None
        return meanings


_kept: WeakKeyDictionary[Database, dict[int, Block]] = WeakKeyDictionary()


def newest_first(db: Database) -> Iterator[Block]:
    """Every block that has units, as the caller's read transaction sees it."""
    kept = _kept.setdefault(db, {})
    for number, stamp in search_rows.block_stamps(db).items():
        block = kept.get(number)
        if block is None or block.stamp != stamp:
            block = kept[number] = Block(db, number, stamp)
        if len(block.seqs):
            yield block


def drop_stale(db: Database) -> None:
    if kept := _kept.get(db):
        stamps = search_rows.block_stamps(db)
        for number, block in kept.copy().items():
            if block.stamp != stamps.get(number):
                kept.pop(number, None)
