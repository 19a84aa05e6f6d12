"""Pairwise masks, which hide each node's update and cancel in the sum of a whole cohort.

A pair's masks cancel only when both nodes saw the same round and the same two (identity, key) pairs.
There is no way to remove the mask of a node that did not answer: its round is void.
"""

from collections.abc import Iterable
from functools import lru_cache, partial

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from kp_proto.errors import ProtocolError
from kp_proto.identity import digest
from kp_proto.limits import MAX_COHORT
from kp_proto.wire.cycle_pb2 import SignedKey

SIGMA = 2**16
"""The standard deviation of every node's noise. A node meets its own ε by scaling its signal."""

_WORD = np.dtype("<u8")


class Masker:
    """One node's masks for one cycle."""

    def __init__(self, secret: X25519PrivateKey, own: SignedKey) -> None:
        self._own = own
        self._shared_with = lru_cache(MAX_COHORT)(partial(_exchange, secret))

    def mask(self, values: NDArray[np.int64], cohort: Iterable[SignedKey], round_hash: bytes) -> bytes:
        """Add one mask for every other member of the cohort, modulo 2⁶⁴."""
        masked = values.astype(_WORD)
        zeros = bytes(masked.nbytes)
        for peer in cohort:
            if peer.identity == self._own.identity:
                continue
            cipher = Cipher(algorithms.AES(self._pair_key(peer, round_hash)), modes.CTR(bytes(16)))
            stream = np.frombuffer(cipher.encryptor().update(zeros), _WORD)
            if self._own.identity < peer.identity:
                masked += stream
            else:
                masked -= stream
        return masked.tobytes()

    def _pair_key(self, peer: SignedKey, round_hash: bytes) -> bytes:
        # Without the identities, an invented member that signed a real peer's key would cancel that peer.
        low, high = sorted((self._own, peer), key=lambda member: member.identity)
        info = digest("mask", low.identity, low.key, high.identity, high.key, round_hash)
        return HKDF(SHA256(), length=32, salt=None, info=info).derive(self._shared_with(peer.key))


def unmask(updates: Iterable[bytes], size: int) -> NDArray[np.int64]:
    """Sum the masked updates of a whole cohort, each of `size` values."""
    total = np.zeros(size, _WORD)
    for update in updates:
        total += np.frombuffer(update, _WORD)
    return total.astype(np.int64)


def _exchange(secret: X25519PrivateKey, key: bytes) -> bytes:
    try:
        return secret.exchange(X25519PublicKey.from_public_bytes(key))
    except ValueError:
        raise ProtocolError("the cohort holds a key that is not a usable X25519 key") from None
