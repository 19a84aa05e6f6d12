"""How unlike the last 1,000 traces a new one is.

A trace is compared only with traces that all of its readers may read, so a score says nothing about another
agent's private work. Vectors are small whole numbers, whose products are exact: a score does not
depend on batching, on the process or on the machine.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np

from kp_node.base.quality import FIRST_NOVELTY
from kp_node.store import vectors
from kp_node.store.vectors import Vector
from kp_runtime.database import Database

WINDOW = 1000
_CACHED_AUDIENCES = 16


class _Ring:
    """The newest traces of one audience. An empty slot has seq 0."""

    def __init__(self, db: Database, audience: str, width: int) -> None:
        query = (
            "SELECT seq FROM units WHERE type = 'ReasoningTrace' AND audience = ? ORDER BY seq DESC LIMIT ?"
        )
        seqs = sorted(seq for (seq,) in db.execute(query, (audience, WINDOW)))
        self.is_empty = not seqs
        self.seqs = np.zeros(WINDOW, np.int64)
        self.seqs[: len(seqs)] = seqs
        self._vectors = np.zeros((WINDOW, width), np.int8)
        self._vectors[: len(seqs)] = vectors.read(db, seqs, width)
        self._squares = np.maximum(vectors.products(self._vectors, self._vectors), 1)

    def put(self, slot: int, seq: int, vector: Vector) -> None:
        self.seqs[slot], self._vectors[slot], self.is_empty = seq, vector, False
        self._squares[slot] = max(vectors.square(vector), 1)

    def closest(self, vector: Vector, oldest: int, without: int) -> float:
        """The highest cosine among the traces from `oldest` on, or -inf if there are none."""
        lengths = np.sqrt(self._squares * max(vectors.square(vector), 1))
        compared = self.seqs >= oldest
        if without:
            compared &= self.seqs != without
        cosines = vectors.products(self._vectors, vector) / lengths
        return float(np.maximum.reduce(cosines, where=compared, initial=-math.inf))


class Recent:
    """The newest vectors, for one transaction that holds the write lock.

    It takes over the process's copy and hands it back in `keep`, so a failed transaction leaves none behind.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._stamp, self._rings = _kept.pop(db, (0, {}))
        self._changed = False
        self.refresh()

    def refresh(self) -> None:
        """Start again if another process has stored a trace, or one was erased or changed its readers."""
        stamp = _stamp(self._db)
        if stamp != self._stamp:
            self._stamp, self._rings = stamp, {}

    def novelty(self, vector: Vector, audience: str, without: int = 0) -> float:
        rings = [self._ring(name, len(vector)) for name in {"", audience}]
        rings, oldest = [ring for ring in rings if not ring.is_empty], 1
        if len(rings) > 1:
            oldest = max(np.partition(np.concatenate([ring.seqs for ring in rings]), -WINDOW)[-WINDOW], 1)
        closest = max((ring.closest(vector, oldest, without) for ring in rings), default=-math.inf)
        return FIRST_NOVELTY if closest == -math.inf else min(1.0, max(0.0, 1 - closest))

    def append(self, seq: int, vector: Vector, audience: str) -> None:
        self._changed = True
        if ring := self._rings.get(audience):
            ring.put(int(ring.seqs.argmin()), seq, vector)

    def update(self, seq: int, vector: Vector) -> None:
        self._changed = True
        for ring in self._rings.values():
            for slot in np.flatnonzero(ring.seqs == seq).tolist():
                ring.put(slot, seq, vector)

    def keep(self) -> None:
        if self._changed:
            invalidate(self._db)
        _kept[self._db] = _stamp(self._db), self._rings

    def _ring(self, audience: str, width: int) -> _Ring:
        held = self._rings.pop(audience, None)
        self._rings[audience] = held or _Ring(self._db, audience, width)
        if len(self._rings) > _CACHED_AUDIENCES:
            del self._rings[next(iter(self._rings))]
        return self._rings[audience]


_kept: WeakKeyDictionary[Database, tuple[int, dict[str, _Ring]]] = WeakKeyDictionary()


def invalidate(db: Database) -> None:
    """Make every process read the vectors again."""
    db.execute("UPDATE novelty_stamp SET stamp = random()")


def drop_stale(db: Database) -> None:
    if (kept := _kept.get(db)) and kept[0] != _stamp(db):
        _kept.pop(db, None)


def _stamp(db: Database) -> int:
    return int(db.value("SELECT stamp FROM novelty_stamp"))
