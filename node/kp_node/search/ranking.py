"""Which units match a query, and in what order.

A unit's rank depends on the query and that unit alone. No word frequencies are used, since they would count
units that the reader may not see.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from kp_node.home import Home
from kp_node.search import blocks
from kp_node.search.query import Page, Query
from kp_node.store import index, lookups, words
from kp_node.store.tokens import match_expression
from kp_node.store.visibility import Reader
from kp_proto.limits import MAX_CACHED_VECTOR_BYTES

if TYPE_CHECKING:
    from kp_node.base.encoder import Encoder

MIN_SIMILARITY = 0.3
"""The cosine from which a unit matches by meaning."""

_WORDS_FIRST = 2  # the whole range of a cosine
_SPELLED_OUT = 0.8


def search(home: Home, reader: Reader, query: Query) -> Page:
    """Units with all of the words come first, then those close in meaning; each group closest first."""
    db = home.db
    with db.snapshot():
        if query.text.strip():
            seqs = _ranked(home, reader, query)
        else:
            found = [block.seqs[block.allowed(reader, query)][::-1] for block in blocks.newest_first(db)]
            seqs = np.concatenate([np.empty(0, np.int64), *found])
        entries, size = [], 0
        for entry in lookups.entries_at(db, reader, seqs[query.offset :][: query.limit].tolist()):
            entries.append(entry)
            if query.size and (size := size + len(entry.json.encode())) >= query.size:
                break
    return Page(entries, len(seqs))


def _ranked(home: Home, reader: Reader, query: Query) -> NDArray[np.int64]:
    db, encoder = home.db, home.encoder
    expression = query.mode != "meaning" and match_expression(query.text)
    with_words = words.matching(db, expression) if expression else np.empty(0, np.int64)
    by_meaning = query.mode != "words" and _understands(encoder, query.text)
    [vector] = encoder.embed([query.text])
    cached_blocks = MAX_CACHED_VECTOR_BYTES // (index.BLOCK_UNITS * encoder.width)
    seqs, scores = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
    for age, block in enumerate(blocks.newest_first(db)):
        if age >= cached_blocks:
            block.vectors = None
        first, last = np.searchsorted(with_words, (block.seqs[0], block.seqs[-1] + 1))
        has_words = np.isin(block.seqs, with_words[first:last], kind="table")
        wanted = block.allowed(reader, query) & (has_words | by_meaning)
        if wanted.any():
            cosines = block.cosines(db, vector, wanted, keep=age < cached_blocks)
            score = (cosines + _WORDS_FIRST * has_words[wanted]).astype(np.float32)
            matches = score >= MIN_SIMILARITY
            seqs.append(block.seqs[wanted][matches][::-1])
            scores.append(score[matches][::-1])
    return _best_first(np.concatenate(seqs), np.concatenate(scores))


def _best_first(seqs: NDArray[np.int64], scores: NDArray[np.float32]) -> NDArray[np.int64]:
    """Equal scores keep their order. Positive floats sort as their bits do, and a plain sort is quick."""
    keys = (-scores.view(np.int32).astype(np.int64) << 32) | np.arange(len(seqs))
    return seqs.take(np.sort(keys) & 0xFFFFFFFF)


def _understands(encoder: "Encoder", text: str) -> bool:
    """Whether the encoder has words for most of the text, rather than only letters.

    It spells out a language that it does not know, and finds all texts in that language alike. The sign
    is that the text means the same to it backwards.
    """
    foreign = [word for word in text.split() if not word.isascii()]
    if 2 * len(foreign) < len(text.split()):
        return any(map(str.isalnum, text))
    joined = "".join(foreign) * 2
    forwards, backwards = encoder.embed([joined, joined[::-1]])
    return bool(forwards.any() and forwards @ backwards < _SPELLED_OUT)
