"""An append-only Merkle tree with RFC 6962's hashing.

The tree is kept as the hashes of its complete subtrees, which never change once they exist.
"""

import hashlib
from collections.abc import Callable, Iterator

Subtrees = Callable[[int, int], bytes]
"""Gives the hash of the `position`th run of 2**`height` leaves, called as (height, position)."""


def leaf_hash(entry: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def completed_by(index: int, leaf: bytes, subtrees: Subtrees) -> Iterator[tuple[int, int, bytes]]:
    """The (height, position, hash) of each subtree that appending this leaf completes."""
    height, position, value = 0, index, leaf
    yield height, position, value
    while position % 2:
        value = node_hash(subtrees(height, position - 1), value)
        height, position = height + 1, position // 2
        yield height, position, value


def root(size: int, subtrees: Subtrees) -> bytes:
    return _range_hash(0, size, subtrees) if size else hashlib.sha256().digest()


def _range_hash(start: int, size: int, subtrees: Subtrees) -> bytes:
    if size.bit_count() == 1:
        return subtrees(size.bit_length() - 1, start // size)
    left = 1 << (size - 1).bit_length() - 1
    return node_hash(_range_hash(start, left, subtrees), _range_hash(start + left, size - left, subtrees))
