"""How a unit's JSON is kept: compressed, then encrypted under a key of its own.

The database is encrypted already. This key is for erasure. When SQLite moves a row between pages it can leave
a copy behind, which only rewriting the whole table removes. Rewriting the small table of keys is enough to
make any copy of an erased body unreadable, however many bodies there are and however large.
"""

import zstandard
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE = bytes(12)  # a key encrypts one text, once


def seal(key: bytes, text: str) -> bytes:
    # There is no trained dictionary, since it would keep customers' text after their traces were erased.
    return AESGCM(key).encrypt(_NONCE, zstandard.compress(text.encode()), None)


def unseal(key: bytes, sealed: bytes) -> str:
    return zstandard.decompress(AESGCM(key).decrypt(_NONCE, sealed, None)).decode()
