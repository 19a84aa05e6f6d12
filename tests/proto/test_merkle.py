import hashlib

import pytest

from kp_proto import merkle
from kp_proto.errors import ProtocolError

ENTRIES = [str(index).encode() for index in range(40)]
PAIRS = [(old, size) for size in range(1, len(ENTRIES) + 1) for old in range(1, size + 1)]


def split(entries):
    return max(2**power for power in range(20) if 2**power < len(entries))


def tree_hash(entries):
    """RFC 6962, section 2.1, word for word."""
    if len(entries) < 2:
        return hashlib.sha256(b"".join(b"\x00" + entry for entry in entries)).digest()
    k = split(entries)
    return hashlib.sha256(b"\x01" + tree_hash(entries[:k]) + tree_hash(entries[k:])).digest()


def subproof(m, entries, complete=True):
    """RFC 6962, section 2.1.2, word for word."""
    if m == len(entries):
        return [] if complete else [tree_hash(entries)]
    if m <= (k := split(entries)):
        return [*subproof(m, entries[:k], complete), tree_hash(entries[k:])]
    return [*subproof(m - k, entries[k:], False), tree_hash(entries[:k])]


ROOTS = [tree_hash(ENTRIES[:size]) for size in range(len(ENTRIES) + 1)]


@pytest.fixture(scope="module")
def subtrees():
    frontier, stored = merkle.Frontier(), {}
    for index, entry in enumerate(ENTRIES):
        for height, value in enumerate(frontier.append(merkle.leaf_hash(entry))):
            stored[height, index >> height] = value
    return lambda *at: stored[at]


def test_every_prefix_has_the_root_of_the_definition(subtrees):
    assert [merkle.Frontier.of(size, subtrees).root() for size in range(len(ROOTS))] == ROOTS


def test_every_proof_is_the_definitions_and_verifies(subtrees):
    for old, size in PAIRS:
        proof = merkle.consistency_proof(old, size, subtrees)
        assert proof == subproof(old, ENTRIES[:size])
        merkle.verify_consistency(old, ROOTS[old], size, ROOTS[size], proof)


def test_no_damaged_proof_verifies(subtrees):
    wrong = bytes(32)
    for old, size in PAIRS:
        proof = merkle.consistency_proof(old, size, subtrees)
        cases = [(old, wrong, size, ROOTS[size], proof), (old, ROOTS[old], size, wrong, proof)]
        cases.append((size + 1, ROOTS[size], size, ROOTS[size], []))
        damaged = [[*proof[:at], wrong, *proof[at + 1 :]] for at in range(len(proof) + 1)]
        cases += [(old, ROOTS[old], size, ROOTS[size], each) for each in damaged]
        for case in cases:
            with pytest.raises(ProtocolError):
                merkle.verify_consistency(*case)
