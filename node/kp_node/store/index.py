"""Keeping each unit's words and vector, which search and novelty read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kp_node.store import novelty, words
from kp_node.store.tokens import indexed_words
from kp_node.store.unit_text import all_text, gist
from kp_proto.units import Unit
from kp_runtime.database import Database

if TYPE_CHECKING:
    from kp_node.base.encoder import Encoder

BLOCK_UNITS = 1024
"""Units that share a row of `block_stamps`. The triggers have the same number."""


@dataclass(frozen=True)
class Terms:
    words: str
    vector: novelty.Vector


def terms_of(encoder: "Encoder", unit: Unit) -> Terms:
    [vector] = encoder.embed([gist(unit)])
    scale = 127 / (float(np.abs(vector).max()) or 1)
    return Terms(indexed_words(all_text(unit)), np.rint(vector * scale).astype(np.int8))


class Writer:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._words: dict[int, str] = {}
        self.recent = novelty.Recent(db)

    def put(self, seq: int, terms: Terms) -> None:
        self._db.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?)", (seq, terms.vector.tobytes()))
        self._words[seq] = terms.words

    def finish(self) -> None:
        # Words go last and together: FTS5 writes a segment whenever another table's trigger runs in between.
        for block in {seq // BLOCK_UNITS for seq in self._words}:
            self._db.execute("INSERT OR REPLACE INTO block_stamps VALUES (?, random())", (block,))
        self.recent.keep()
        words.put(self._db, self._words)


@contextmanager
def writing(db: Database) -> Iterator[Writer]:
    """Index units, inside the transaction that stores them."""
    writer = Writer(db)
    yield writer
    writer.finish()
