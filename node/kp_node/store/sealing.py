"""How the JSON of a unit or a span is kept: compressed, then encrypted under a key of its own.

The database is encrypted already. This key is for erasure. When SQLite moves a row between pages it can leave
a copy behind, which only rewriting the whole table removes. Rewriting the small table of keys is enough to
make any copy of an erased body unreadable, however many bodies there are and however large.
"""

import os
import threading

import zstandard
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


class _Contexts(threading.local):
    """Making one costs as much as using it, and no two threads may share one."""

    def __init__(self) -> None:
        self.compressor, self.decompressor = zstandard.ZstdCompressor(), zstandard.ZstdDecompressor()


_zstd = _Contexts()


def seal(key: bytes, text: str) -> bytes:
    # There is no trained dictionary, since it would keep customers' text after their traces were erased.
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, _zstd.compressor.compress(text.encode()), None)


def unseal(key: bytes, sealed: bytes) -> str:
    compressed = AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    return _zstd.decompressor.decompress(compressed).decode()
