"""A member's Ed25519 identity: its fingerprint, and signatures that are good for one purpose only."""

import hashlib

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from kp_proto.errors import ProtocolError

PROTOCOL = 2

_DOMAIN = "kp/1"  # Stored receipts and the ids of patterns depend on this, so it does not follow PROTOCOL


def digest(purpose: str, *parts: bytes) -> bytes:
    """Hash the parts with their lengths, so that no two lists of parts, or purposes, share a hash."""
    state = hashlib.sha256()
    for part in (f"{_DOMAIN}/{purpose}".encode(), *parts):
        state.update(len(part).to_bytes(8, "big"))
        state.update(part)
    return state.digest()


def identity_of(key: Ed25519PrivateKey) -> bytes:
    return key.public_key().public_bytes_raw()


def fingerprint(identity: bytes) -> str:
    """What operators read to each other before they pin a peer."""
    return hashlib.sha256(identity).hexdigest()


def sign(key: Ed25519PrivateKey, purpose: str, *parts: bytes) -> bytes:
    return key.sign(digest(purpose, *parts))


def verify(identity: bytes, signature: bytes, purpose: str, *parts: bytes) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(identity).verify(signature, digest(purpose, *parts))
    except (InvalidSignature, ValueError):
        raise ProtocolError(f"the {purpose} signature of {fingerprint(identity)[:16]} is wrong") from None


def version_mismatch(*, node: int, coordinator: int) -> str:
    older = "node" if node < coordinator else "coordinator"
    return f"the node speaks protocol {node} and the coordinator {coordinator}: upgrade the {older}"
