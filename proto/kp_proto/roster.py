"""How members know each other without trusting the coordinator: the roster's fingerprint, and successions."""

import base64
import re
from collections.abc import Iterable, Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kp_proto.errors import ProtocolError, ValidationError
from kp_proto.identity import digest, identity_of, sign, verify
from kp_proto.wire.membership_pb2 import Succession

# A coordinator that shows two members different rosters chooses keys in both, so it needs only a collision.
# With 200 bits, that takes 2¹⁰⁰ hashes.
_FINGERPRINT_BYTES = 25
_GROUP = 5
_LOOKALIKES = str.maketrans("01", "ol")  # base32 has neither digit


def roster_fingerprint(members: Iterable[tuple[str, str]]) -> str:
    """One value for the name and key fingerprint of every member, in any order."""
    parts = (part.encode() for member in sorted(members) for part in member)
    return _grouped(base64.b32encode(digest("roster", *parts)[:_FINGERPRINT_BYTES]).decode().lower())


def parse_roster_fingerprint(typed: str) -> str:
    """Take it in any case, and with any separators."""
    letters = re.sub(r"[\W_]", "", typed).lower().translate(_LOOKALIKES)
    if not re.fullmatch("[a-z2-7]{40}", letters):
        raise ValidationError(
            "a roster's fingerprint is 8 groups of 5 letters and digits: a member's `kp-node peers` shows it"
        )
    return _grouped(letters)


def sign_succession(previous: Ed25519PrivateKey, successor: Ed25519PrivateKey) -> Succession:
    identities = identity_of(previous), identity_of(successor)
    return Succession(
        previous=identities[0],
        previous_signature=sign(previous, "succession", *identities),
        successor_signature=sign(successor, "succession", *identities),
    )


def verified_predecessors(identity: bytes, successions: Sequence[Succession]) -> list[bytes]:
    """The keys that `identity` replaced, newest first, as are the successions."""
    chain = [identity]
    for succession in successions:
        identities = succession.previous, chain[-1]
        if succession.previous in chain:
            raise ProtocolError("a key cannot succeed itself")
        verify(succession.previous, succession.previous_signature, "succession", *identities)
        verify(chain[-1], succession.successor_signature, "succession", *identities)
        chain.append(succession.previous)
    return chain[1:]


def _grouped(letters: str) -> str:
    return "-".join(letters[start : start + _GROUP] for start in range(0, len(letters), _GROUP))
