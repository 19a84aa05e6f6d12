"""Renewing the node's certificate, and replacing its keys. Only public keys leave."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from kp_node.base.keys import Keys, create_keys
from kp_node.boundary.enrolment import as_pem, request_for
from kp_node.boundary.messages import Rotation
from kp_node.boundary.rpc import Coordinator
from kp_node.home import KEYS, Home
from kp_node.store import journal, membership, peers
from kp_node.store.membership import Membership
from kp_proto.errors import NotFoundError, ProtocolError
from kp_proto.identity import identity_of
from kp_proto.roster import sign_succession
from kp_proto.wire.membership_pb2 import EnrolResponse, RenewRequest
from kp_runtime.files import daemon_lock, write_private

_NEXT, _CERTIFICATE = "keys.next", "certificate.pem"
_ROTATED = ("identity.pem", "tls.pem", "flower.pem")


def renew_if_due(home: Home, coordinator: Coordinator) -> bool:
    """Renew at half of the certificate's life, which leaves a node that is switched off a long time.

    Renew at once when the coordinator has a new authority.
    """
    joined = coordinator.membership
    certificate = x509.load_pem_x509_certificate(joined.certificate)
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    issuer = x509.load_pem_x509_certificates(joined.authority)[-1].subject
    if certificate.issuer == issuer and datetime.now(UTC) < start + (end - start) / 2:
        return False
    answer = coordinator.call("Membership/Renew", RenewRequest(), EnrolResponse)
    membership.update(home.db, certificate=_certificate_for(home.keys, answer))
    return True


def rotate(home: Home) -> str:
    """Replace the identity, TLS and Flower keys. If it is interrupted, running it again finishes it.

    The secret that hashes conversation ids stays, since changing it would renew every budget.
    """
    joined, staged = membership.read(home.db), home.path / _NEXT
    if joined is None:
        raise NotFoundError("this node belongs to no federation, so nobody knows its keys yet")
    with daemon_lock(home.path):
        certificate = staged / _CERTIFICATE
        if not certificate.exists():
            write_private(certificate, _request_rotation(home, joined, staged))
        if _key_of(certificate.read_bytes()) != _key_of(joined.certificate):
            _install(home, staged)
        # The certificate goes last: for as long as any staged key is left, it shows that they are in use.
        for key in _ROTATED:
            (staged / key).unlink(missing_ok=True)
        shutil.rmtree(staged)
    return Keys.read(home.path / KEYS).fingerprint


def _request_rotation(home: Home, joined: Membership, staged: Path) -> bytes:
    """Stage new keys, or take up those of an interrupted run, and return the certificate for them."""
    for key in _ROTATED:
        if (staged / key).exists() and (staged / key).read_bytes() == (home.path / KEYS / key).read_bytes():
            (staged / key).unlink()  # left over from a rotation that is complete
    create_keys(staged)
    new, old_identity = Keys.read(staged), identity_of(home.keys.identity)
    request = request_for(new, old_identity)
    request.succession.CopyFrom(sign_succession(home.keys.identity, new.identity))
    with Coordinator(home, joined) as coordinator:
        coordinator.gate.admit(Rotation(old_identity, request))
        peers.retire_own_key(home.db, home.keys.fingerprint)
        return _certificate_for(new, coordinator.call("Membership/Rotate", request, EnrolResponse))


def _install(home: Home, staged: Path) -> None:
    for key in _ROTATED:
        write_private(home.path / KEYS / key, (staged / key).read_bytes())
    with home.db.transaction():
        membership.update(home.db, certificate=(staged / _CERTIFICATE).read_bytes())
        journal.record(home.db, "keys rotated", Keys.read(staged).fingerprint, {})


def _key_of(certificate: bytes) -> object:
    return x509.load_pem_x509_certificate(certificate).public_key()


def _certificate_for(keys: Keys, answer: EnrolResponse) -> bytes:
    pem = as_pem(answer.certificate)
    if _key_of(pem) != keys.tls.public_key():
        raise ProtocolError("the coordinator sent a certificate for another key")
    return pem
