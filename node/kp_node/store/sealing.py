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

# The format's own words, which every body would otherwise spell out. Stored bodies need these exact bytes.
# Nothing is learned from traces, since a trained dictionary would keep their text after they were erased.
_FIELD_NAMES = (
    b'{"@context":"https://openknowledgepulse.org/schema/v1","@type":"ReasoningTrace","id":"kp:trace:'
    b'","source_skill":"kp:skill:","metadata":{"created_at":"Z","task_domain":"general","success":true,'
    b'"quality_score":0.,"visibility":"network","privacy_level":"aggregated","x_outcome_unknown":true,'
    b'"x_quality":{"complexity":0.,"novelty":0.,"tool_diversity":0.,"outcome":0.}},"task":{"objective":"'
    b'"},"steps":[{"step_id":0,"type":"observation","content":"","x_role":"system"},"x_role":"user"},'
    b'{"step_id":1,"type":"thought","content":"","x_role":"assistant","x_group":0},'
    b'{"step_id":2,"type":"tool_call","tool":{"name":""},"input":{""},"x_group":0},"x_result_of":2},'
    b'"output_summary":"","latency_ms":"}],"outcome":{"result_summary":"","confidence":0.8},'
    b'"x_conversation_id":"","x_call_ids":["call_"],"x_conversation_unnamed":true}'
)


class _Contexts(threading.local):
    """Making one costs as much as using it, and no two threads may share one."""

    def __init__(self) -> None:
        known = zstandard.ZstdCompressionDict(_FIELD_NAMES, zstandard.DICT_TYPE_RAWCONTENT)
        self.compressor = zstandard.ZstdCompressor(level=1, dict_data=known)
        self.decompressor = zstandard.ZstdDecompressor(known)


_zstd = _Contexts()


def new_key() -> bytes:
    return os.urandom(16)


def seal(key: bytes, text: str) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, _zstd.compressor.compress(text.encode()), None)


def unseal(key: bytes, sealed: bytes) -> str:
    compressed = AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    return _zstd.decompressor.decompress(compressed).decode()
