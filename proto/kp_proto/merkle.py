"""An append-only Merkle tree with RFC 6962's hashing and consistency proofs.

The tree is kept as the hashes of its complete subtrees, which never change once they exist.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Self

from kp_proto.errors import ProtocolError

Subtrees = Callable[[int, int], bytes]
"""Gives the hash of the `position`th run of 2**`height` leaves, called as (height, position)."""

EMPTY_ROOT = hashlib.sha256().digest()


def leaf_hash(entry: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


@dataclass
class Frontier:
    """The largest complete subtrees, from left to right: all that it takes to go on appending."""

    size: int = 0
    hashes: list[bytes] = field(default_factory=list)

    @classmethod
    def of(cls, size: int, subtrees: Subtrees, start: int = 0) -> Self:
        """The frontier of `size` leaves from `start`."""
        heights = [height for height in reversed(range(size.bit_length())) if size >> height & 1]
        return cls(size, [subtrees(height, ((start + size) >> height) - 1) for height in heights])

    def append(self, leaf: bytes) -> list[bytes]:
        """Returns the subtrees that the leaf completes, from height 0 up."""
        completed, position = [leaf], self.size
        while position % 2:
            completed.append(node_hash(self.hashes.pop(), completed[-1]))
            position //= 2
        self.hashes.append(completed[-1])
        self.size += 1
        return completed

    def root(self) -> bytes:
        return (
            reduce(lambda right, left: node_hash(left, right), self.hashes[::-1]) if self.size else EMPTY_ROOT
        )


def consistency_proof(old_size: int, size: int, subtrees: Subtrees) -> list[bytes]:
    """Shows that the tree of `size` leaves starts with the tree of `old_size`."""
    return [Frontier.of(length, subtrees, start).root() for start, length in _proof_ranges(old_size, size)]


def verify_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> None:
    ranges = list(_proof_ranges(old_size, size))
    if old_size > size or len(proof) != len(ranges):
        raise ProtocolError(f"this is no proof that a log of {old_size} entries grew to {size}")
    # An old tree that is itself complete is left out of the proof, since the verifier has it.
    old = new = old_root
    for index, ((start, length), value) in enumerate(zip(ranges, proof, strict=True)):
        if index == 0 and start + length == old_size:
            old = new = value
        elif start < old_size:
            old, new = node_hash(value, old), node_hash(value, new)
        else:
            new = node_hash(new, value)
    if old_size and (old, new) != (old_root, root):
        raise ProtocolError(f"the log of {size} entries does not start with the log of {old_size}")


def _proof_ranges(old_size: int, size: int, start: int = 0) -> Iterator[tuple[int, int]]:
    """The (start, length) of each run of leaves whose hash is in the proof (RFC 6962, section 2.1.2)."""
    if not 0 < old_size < size:
        if start:
            yield start, size
        return
    left = 1 << (size - 1).bit_length() - 1
    if old_size <= left:
        yield from _proof_ranges(old_size, left, start)
        yield start + left, size - left
    else:
        yield from _proof_ranges(old_size - left, size - left, start + left)
        yield start, left
