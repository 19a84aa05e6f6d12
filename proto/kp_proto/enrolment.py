"""The invitation token, and the request that turns it into a membership."""

import base64
import hashlib

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kp_proto.errors import ValidationError
from kp_proto.identity import PROTOCOL, identity_of, sign, verify
from kp_proto.wire.membership_pb2 import EnrolRequest, Invitation

_PREFIX = "kp1."
_CHECKSUM_BYTES = 4


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:_CHECKSUM_BYTES]


def encode_token(invitation: Invitation) -> str:
    body = invitation.SerializeToString()
    return _PREFIX + base64.urlsafe_b64encode(_checksum(body) + body).decode().rstrip("=")


def decode_token(token: str) -> Invitation:
    token = "".join(token.split())  # mail programs wrap long lines
    if not token.startswith(_PREFIX):
        raise ValidationError(f"this is not an invitation: `kp-coordinator invite` prints one as {_PREFIX}…")
    try:
        raw = base64.urlsafe_b64decode(token.removeprefix(_PREFIX) + "==")
    except ValueError:
        raw = b""
    checksum, body = raw[:_CHECKSUM_BYTES], raw[_CHECKSUM_BYTES:]
    if checksum != _checksum(body):
        raise ValidationError("the invitation is cut short or changed: copy the whole token again")
    return Invitation.FromString(body)


def enrol_request(
    key: Ed25519PrivateKey, warrant: bytes, certificate_request: bytes, flower_key: bytes
) -> EnrolRequest:
    """The warrant is the invitation's certificate or, when keys are rotated, the identity being replaced."""
    return EnrolRequest(
        protocol=PROTOCOL,
        identity=identity_of(key),
        certificate_request=certificate_request,
        flower_key=flower_key,
        signature=sign(key, "enrolment", warrant, certificate_request, flower_key),
    )


def verify_enrol_request(request: EnrolRequest, warrant: bytes) -> None:
    parts = (warrant, request.certificate_request, request.flower_key)
    verify(request.identity, request.signature, "enrolment", *parts)
