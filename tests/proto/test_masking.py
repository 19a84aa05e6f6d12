import random

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kp_proto import cycle
from kp_proto.errors import ProtocolError
from kp_proto.masking import Masker, unmask
from kp_proto.wire.cycle_pb2 import SignedKey

ZEROS = np.zeros(32, np.int64)


def members(count, seed=0):
    rng = random.Random(seed)
    secrets = [X25519PrivateKey.from_private_bytes(rng.randbytes(32)) for _ in range(count)]
    identities = [Ed25519PrivateKey.from_private_bytes(rng.randbytes(32)) for _ in range(count)]
    return secrets, [
        cycle.sign_key(*pair) for pair in zip(identities, [b"plan"] * count, secrets, strict=True)
    ]


@pytest.mark.slow
@settings(max_examples=12)
@example(3, 1, 0)
@example(100, 50, 0)
@given(st.integers(3, 100), st.integers(1, 50), st.integers(0, 2**32))
def test_the_unmasked_sum_is_the_plain_sum(count, size, seed):
    secrets, keys = members(count, seed)
    values = np.random.default_rng(seed).integers(-(2**55), 2**55, (count, size))
    masked = [Masker(secrets[i], keys[i]).mask(values[i], keys, b"round") for i in range(count)]
    assert unmask(masked, size).tolist() == values.sum(axis=0).tolist()
    assert not (unmask(masked[1:], size) == values[1:].sum(axis=0)).any()


def test_masks_do_not_cancel_between_different_rounds():
    secrets, keys = members(3)
    masked = [Masker(secrets[i], keys[i]).mask(ZEROS, keys, b"round" + bytes([i == 0])) for i in range(3)]
    assert unmask(masked, len(ZEROS)).all()


def test_an_invented_member_with_a_real_peers_key_does_not_cancel_that_peer():
    secrets, keys = members(2)
    own = SignedKey(identity=b"\x80" * 32, key=keys[0].key)
    peer, invented = (SignedKey(identity=byte * 32, key=keys[1].key) for byte in (b"\x00", b"\xff"))
    assert unmask([Masker(secrets[0], own).mask(ZEROS, [peer, own, invented], b"round")], len(ZEROS)).all()


def test_a_low_order_key_is_refused():
    secrets, keys = members(1)
    with pytest.raises(ProtocolError):
        Masker(secrets[0], keys[0]).mask(ZEROS, [SignedKey(identity=b"x", key=bytes(32))], b"round")
