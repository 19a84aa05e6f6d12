"""Joining and leaving a federation. Only public keys leave."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from kp_node.base.keys import Keys
from kp_node.boundary.messages import Enrolment
from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.store import facts, journal, membership, models, peers
from kp_node.store.membership import Membership
from kp_proto.clock import timestamp
from kp_proto.enrolment import decode_token, enrol_request
from kp_proto.errors import (
    AuthenticationError,
    NotFoundError,
    ProtocolError,
    UnreachableError,
    ValidationError,
)
from kp_proto.wire.membership_pb2 import EnrolRequest, EnrolResponse, LeaveRequest, LeaveResponse
from kp_runtime.files import daemon_lock


def join(home: Home, token: str) -> Membership:
    invitation = decode_token(token)
    invited = Membership(
        invitation.name,
        invitation.host,
        invitation.rpc_port,
        invitation.fleet_port,
        authority=as_pem(invitation.authority),
        certificate=as_pem(invitation.certificate),
        witness=invitation.witness,
    )
    current = membership.read(home.db)
    if current and invited.authority not in current.authority:
        raise ValidationError(
            f"this node already belongs to another federation, at {current.rpc_address}: `leave` it first"
        )
    expiry = x509.load_der_x509_certificate(invitation.certificate).not_valid_after_utc
    if expiry < datetime.now(UTC):
        raise AuthenticationError(f"the invitation expired at {timestamp(expiry)}: ask for a new one")

    request = request_for(home.keys, invitation.certificate)
    invitation_key = ec.derive_private_key(int.from_bytes(invitation.private_key, "big"), ec.SECP256R1())
    with Coordinator(home, invited, invitation_key) as coordinator:
        coordinator.gate.admit(Enrolment(request))
        answer = coordinator.call("Membership/Enrol", request, EnrolResponse)

    joined = replace(invited, certificate=as_pem(answer.certificate))
    with home.db.transaction():
        if current is None:  # version numbers mean nothing across federations
            for name in models.shared_versions(home.db):
                models.drop_shared(home.db, name)
        membership.save(home.db, joined)
        journal.record(home.db, "joined", joined.rpc_address, {"name": joined.name})
    return joined


def leave(home: Home, *, force: bool = False) -> bool:
    """End the membership. Returns whether the coordinator knows. Budgets, the ledger and the models stay."""
    joined = membership.read(home.db)
    if joined is None:
        raise NotFoundError("this node belongs to no federation")
    try:
        with Coordinator(home, joined) as coordinator, suppress(AuthenticationError):  # revoked already
            coordinator.call("Membership/Leave", LeaveRequest(), LeaveResponse)
    except (UnreachableError, ProtocolError) as error:
        if not force:
            raise type(error)(
                f"{error}. To leave without telling it, stop the daemon and add --force"
            ) from None
        with daemon_lock(home.path):  # nothing else would end a running daemon's connections
            _forget(home, joined)
        return False
    _forget(home, joined)
    return True


def _forget(home: Home, joined: Membership) -> None:
    with home.db.transaction():
        peers.forget_all(home.db)
        membership.end(home.db)
        facts.write(home.db, "coordinator", {})
        journal.record(home.db, "left", joined.rpc_address, {"name": joined.name})


def request_for(keys: Keys, warrant: bytes) -> EnrolRequest:
    certificate_request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(keys.tls, hashes.SHA256())
    return enrol_request(
        keys.identity,
        warrant,
        certificate_request.public_bytes(Encoding.DER),
        keys.flower.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo),
    )


def as_pem(certificate: bytes) -> bytes:
    try:
        return x509.load_der_x509_certificate(certificate).public_bytes(Encoding.PEM)
    except ValueError:
        raise ValidationError(
            "the coordinator's certificate is malformed: ask for a new invitation"
        ) from None
