"""Keeping each unit's words and vector, which search and novelty read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kp_node.store import novelty, vectors, words
from kp_node.store.shards import exists, shard_of
from kp_node.store.tokens import indexed_words
from kp_node.store.unit_text import all_text, gist
from kp_proto.units import Unit
from kp_runtime.database import Database

if TYPE_CHECKING:
    from kp_node.base.encoder import Encoder

BLOCK_UNITS = 4096
"""Units that share a row of `block_stamps`. The triggers have the same number."""


@dataclass(frozen=True)
class SearchTerms:
    words: str
    vector: vectors.Vector


def terms_of(encoder: "Encoder", unit: Unit) -> SearchTerms:
    [vector] = encoder.embed([gist(unit)])
    return SearchTerms(indexed_words(all_text(unit)), vectors.quantised(vector))


class Writer:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._words: dict[int, str] = {}
        self._shards: set[int] = set()
        self.recent = novelty.Recent(db)

    def put(self, seq: int, terms: SearchTerms) -> None:
        if (shard := shard_of(seq)) not in self._shards:
            self._shards.add(shard)
            if not exists(self._db, shard):
                vectors.create(self._db, shard)
                words.create(self._db, shard)
        vectors.put(self._db, seq, terms.vector)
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


def delete(db: Database, seqs: Sequence[int]) -> set[int]:
    """Take units out of the results. Returns the shards that hold something of them until `purge`."""
    for seq in seqs:
        vectors.delete(db, seq)
    for seq in sorted(seqs):
        words.delete(db, seq)
    return set(map(shard_of, seqs))


def purge(db: Database, shard: int) -> None:
    words.purge(db, shard)
    vectors.purge(db, shard)
