"""Which units match a query, and in what order.

A unit's rank depends on the query and that unit alone. No word frequencies are used, since they would count
units that the reader may not see.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kp_node.home import Home
from kp_node.search import blocks
from kp_node.search.query import Query, Results
from kp_node.store import index, lookups, search_rows, vectors, words
from kp_node.store.tokens import match_expression
from kp_node.store.visibility import Reader
from kp_proto.limits import MAX_CACHED_VECTOR_BYTES

if TYPE_CHECKING:
    from kp_node.base.encoder import Encoder

MIN_SIMILARITY = 0.3
"""The cosine from which a unit matches by meaning."""

_WORDS_FIRST = 2  # the whole range of a cosine
_SPELLED_OUT = 0.8
_BLOCKS_AT_ONCE = 16

Seqs = NDArray[np.int64]

_threads = ThreadPoolExecutor(4, "search")  # comparing is bound by the memory that one core can read


def search(home: Home, reader: Reader, query: Query) -> Results:
    """Units with all of the words come first, then those close in meaning; each group closest first."""
    db = home.db
    with db.snapshot():
        seqs, total = _ranked(home, reader, query) if query.text.strip() else _newest(home, reader, query)
        entries, size = [], 0
        for entry in lookups.entries_at(db, reader, seqs[query.offset :][: query.limit].tolist()):
            entries.append(entry)
            if query.size and (size := size + len(entry.json.encode())) >= query.size:
                break
    return Results(entries, total)


def _newest(home: Home, reader: Reader, query: Query) -> tuple[Seqs, int]:
    found = [block.seqs[block.allowed(reader, query)][::-1] for block in blocks.newest_first(home.db)]
    seqs = np.concatenate([np.empty(0, np.int64), *found])
    return seqs, len(seqs)


def _ranked(home: Home, reader: Reader, query: Query) -> tuple[Seqs, int]:
    """The best units up to the end of the page, and how many match. Every vector is compared."""
    meaning = blocks.Meanings.of(vectors.quantised(home.encoder.embed([query.text])[0])[None])
    candidates = _candidates(home, reader, query)
    groups = iter(lambda: list(islice(candidates, _BLOCKS_AT_ONCE)), [])
    scored = list(_threads.map(partial(_scored, meaning), groups))
    if not scored:
        return np.empty(0, np.int64), 0
    seqs, scores = (np.concatenate(parts) for parts in zip(*scored, strict=True))
    best = np.arange(len(seqs))
    if 0 < (wanted := query.offset + query.limit) < len(seqs):
        best = np.flatnonzero(scores >= np.partition(scores, -wanted)[-wanted])
    # The newer of two units with equal scores comes first.
    return seqs[best[np.lexsort((-seqs[best], -scores[best]))]] if wanted else seqs[:0], len(seqs)


class _Candidates(NamedTuple):
    seqs: Seqs
    meanings: blocks.Meanings
    wanted: NDArray[np.bool_]
    has_words: NDArray[np.bool_] | None


def _candidates(home: Home, reader: Reader, query: Query) -> Iterator[_Candidates]:
    db, encoder = home.db, home.encoder
    with_words = np.empty(0, np.int64) if query.mode == "meaning" else _with_words(home, query.text)
    by_meaning = query.mode != "words" and _understands(encoder, query.text)
    cached_blocks = MAX_CACHED_VECTOR_BYTES // (index.BLOCK_UNITS * encoder.width)
    for age, block in enumerate(blocks.newest_first(db)):
        first, last = with_words.searchsorted((block.seqs[0], block.seqs[-1] + 1))
        if not (by_meaning or first < last):
            continue
        wanted = block.allowed(reader, query)
        has_words = np.isin(block.seqs, with_words[first:last], kind="table") if first < last else None
        if has_words is not None and not by_meaning:
            wanted &= has_words
        if wanted.any():
            meanings = block.meanings(db, encoder.width, keep=age < cached_blocks)
            yield _Candidates(block.seqs, meanings, wanted, has_words)


def _with_words(home: Home, text: str) -> Seqs:
    """The units that have all the words, or that are known by this very id."""
    expression = match_expression(text)
    found = words.matching(home.db, expression) if expression else np.empty(0, np.int64)
    named = search_rows.known_as(home.db, home.keys, text.strip())
    return np.union1d(found, named) if named else found


def _scored(query: blocks.Meanings, group: list[_Candidates]) -> tuple[Seqs, NDArray[np.float32]]:
    """The units that match, with their scores. It reads no database, so another thread can do it."""
    parts = [candidates.meanings.cosines(query) for candidates in group]
    for part, candidates in zip(parts, group, strict=True):
        if candidates.has_words is not None:
            part += np.float32(_WORDS_FIRST) * candidates.has_words
    scores = np.concatenate(parts)
    wanted = np.concatenate([candidates.wanted for candidates in group])
    matches = np.flatnonzero(wanted & (scores >= MIN_SIMILARITY))
    return np.concatenate([candidates.seqs for candidates in group])[matches], scores[matches]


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
