"""How unlike the last 1,000 traces a new one is.

A trace is compared only with traces that all of its readers may read, so a score says nothing about another
agent's private work. Vectors are small whole numbers, whose products are exact in float32: a score does not
depend on batching, on the process or on the machine.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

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
        self.seqs = np.zeros(WINDOW, np.int64)
        self.seqs[: len(seqs)] = seqs
        self._vectors = np.zeros((WINDOW, width), np.float32)
        self._vectors[: len(seqs)] = vectors.read(db, seqs, width)
        self._squares = np.einsum("ij,ij->i", self._vectors, self._vectors).astype(np.float64)

    def put(self, slot: int, seq: int, vector: Vector) -> None:
        self.seqs[slot], self._vectors[slot] = seq, vector
        self._squares[slot] = self._vectors[slot] @ self._vectors[slot]

    def cosines(self, vector: NDArray[np.float32]) -> NDArray[np.float64]:
        lengths = np.sqrt(np.maximum(self._squares * float(vector @ vector), 1))
        cosines: NDArray[np.float64] = self._vectors @ vector / lengths
        return cosines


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
        seqs = np.concatenate([ring.seqs for ring in rings])
        oldest = np.partition(seqs, -WINDOW)[-WINDOW] if audience else 0
        compared = (seqs >= max(oldest, 1)) & (seqs != without)
        if not compared.any():
            return FIRST_NOVELTY
        cosines = np.concatenate([ring.cosines(vector.astype(np.float32)) for ring in rings])
        return min(1.0, max(0.0, 1 - float(cosines[compared].max())))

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
