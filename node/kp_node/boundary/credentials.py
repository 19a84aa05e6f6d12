"""Renewing the node's certificate, and replacing its keys. Only public keys leave."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

from cryptography import x509

from kp_node.base.keys import Keys, create_keys
from kp_node.boundary.enrolment import as_pem, request_for
from kp_node.boundary.messages import Rotation
from kp_node.boundary.rpc import Coordinator
from kp_node.home import KEYS, Home
from kp_node.store import journal, membership
from kp_proto.errors import NotFoundError, ProtocolError
from kp_proto.identity import identity_of
from kp_proto.wire.membership_pb2 import EnrolResponse, RenewRequest
from kp_runtime.files import daemon_lock, write_private

_NEXT, _CERTIFICATE = "keys.next", "certificate.pem"


def renew_if_due(home: Home, coordinator: Coordinator) -> bool:
    """Renew at half of the certificate's life, which leaves a node that is switched off a long time."""
    joined = coordinator.membership
    certificate = x509.load_pem_x509_certificate(joined.certificate)
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if datetime.now(UTC) < start + (end - start) / 2:
        return False
    answer = coordinator.call("Membership/Renew", RenewRequest(), EnrolResponse)
    membership.save(home.db, replace(joined, certificate=_certificate_for(home.keys, answer)))
    return True


def rotate(home: Home) -> str:
    """Replace the identity, TLS and Flower keys. If it is interrupted, running it again finishes it.

    The secret that hashes conversation ids stays, since changing it would renew every budget.
    """
    joined, staged = membership.read(home.db), home.path / _NEXT
    if joined is None:
        raise NotFoundError("this node belongs to no federation, so nobody knows its keys yet")
    with daemon_lock(home.path):
        create_keys(staged)
        new = Keys.read(staged)
        if not (staged / _CERTIFICATE).exists():
            old_identity = identity_of(home.keys.identity)
            request = request_for(new, old_identity)
            with Coordinator(home, joined) as coordinator:
                coordinator.gate.admit(Rotation(old_identity, request))
                answer = coordinator.call("Membership/Rotate", request, EnrolResponse)
            write_private(staged / _CERTIFICATE, _certificate_for(new, answer))
        for key in ("identity.pem", "tls.pem", "flower.pem"):
            write_private(home.path / KEYS / key, (staged / key).read_bytes())
        membership.save(home.db, replace(joined, certificate=(staged / _CERTIFICATE).read_bytes()))
        journal.record(home.db, "keys rotated", new.fingerprint, {})
        shutil.rmtree(staged)
    return new.fingerprint


def _certificate_for(keys: Keys, answer: EnrolResponse) -> bytes:
    pem = as_pem(answer.certificate)
    if x509.load_pem_x509_certificate(pem).public_key() != keys.tls.public_key():
        raise ProtocolError("the coordinator sent a certificate for another key")
    return pem
