import hashlib

from kp_proto import merkle


def tree_hash(entries):
    """RFC 6962, section 2.1, word for word."""
    if len(entries) < 2:
        return hashlib.sha256(b"".join(b"\x00" + entry for entry in entries)).digest()
    split = max(2**power for power in range(20) if 2**power < len(entries))
    return hashlib.sha256(b"\x01" + tree_hash(entries[:split]) + tree_hash(entries[split:])).digest()


def test_every_prefix_has_the_root_of_the_definition():
    entries, stored = [str(index).encode() for index in range(70)], {}
    for index, entry in enumerate(entries):
        for height, position, value in merkle.completed_by(
            index, merkle.leaf_hash(entry), lambda *at: stored[at]
        ):
            stored[height, position] = value
    for size in range(len(entries) + 1):
        assert merkle.root(size, lambda *at: stored[at]) == tree_hash(entries[:size])
