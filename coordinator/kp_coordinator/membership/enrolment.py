"""Invitations, and their exchange for a membership. No private key of a member's ever comes here."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from kp_coordinator.base.authority import CERTIFICATE_LIFETIME, Authority, new_key
from kp_coordinator.base.home import Home
from kp_coordinator.base.schema import advance_revision
from kp_coordinator.membership import members, reputation
from kp_proto.clock import timestamp
from kp_proto.enrolment import encode_token, verify_enrol_request
from kp_proto.errors import AuthenticationError, ConflictError, ForbiddenError, ValidationError
from kp_proto.identity import PROTOCOL, identity_of, version_mismatch
from kp_proto.limits import MAX_COHORT, MAX_INVITATION_HOURS
from kp_proto.names import NAME_RULE, is_name
from kp_proto.roster import verified_predecessors
from kp_proto.wire.membership_pb2 import EnrolRequest, Invitation
from kp_runtime.database import Database
from kp_runtime.sqlite import sqlite3


def invite(home: Home, name: str, hours: float) -> tuple[str, str]:
    """Return a token and the time it expires. It replaces any unused invitation of the same name."""
    if not is_name(name) or name != name.strip():
        raise ValidationError(f"a member's name has {NAME_RULE}, with no space at either end")
    if not 0 < hours <= MAX_INVITATION_HOURS:
        raise ValidationError(f"--hours must be above 0 and at most {MAX_INVITATION_HOURS}")
    authority, key, database = Authority(home.path), new_key(), home.database
    expires = (datetime.now(UTC) + timedelta(hours=hours)).replace(microsecond=0)
    certificate = authority.certify_client("invitation", key.public_key(), expires)
    with database.transaction():
        database.execute("DELETE FROM members WHERE name = ? AND identity IS NULL", [name])
        if database.value("SELECT 1 FROM members WHERE name = ? AND revoked_at IS NULL", [name]):
            raise ConflictError(f"{name} is already a member: revoke it first, or choose another name")
        if database.value("SELECT count(*) FROM members WHERE revoked_at IS NULL") >= MAX_COHORT:
            raise ConflictError(f"a federation has at most {MAX_COHORT} members and invitations: revoke one")
        database.execute(
            "INSERT INTO members (name, invitation, invitation_expires_at) VALUES (?, ?, ?)",
            [name, certificate, timestamp(expires)],
        )
    invitation = Invitation(
        name=name,
        host=home.settings.host,
        rpc_port=home.settings.rpc_port,
        fleet_port=home.settings.fleet_port,
        authority=authority.certificate.public_bytes(Encoding.DER),
        certificate=certificate,
        private_key=key.private_numbers().private_value.to_bytes(32),
        witness=identity_of(authority.witness_key),
        encoder=home.settings.encoder,
    )
    return encode_token(invitation), timestamp(expires)


def enrol(database: Database, authority: Authority, invitation: bytes, request: EnrolRequest) -> bytes:
    """Spend the invitation whose certificate the caller showed, and return the member's certificate."""
    with database.transaction():
        rows = database.rows("SELECT * FROM members WHERE invitation = ?", [invitation])
        if not rows:
            raise AuthenticationError("this invitation is unknown or was replaced: ask for a new one")
        row = rows[0]
        if row["revoked_at"]:
            raise ForbiddenError("this invitation was revoked: ask for a new one")
        if row["invitation_expires_at"] <= timestamp():
            raise AuthenticationError("this invitation has expired: ask for a new one")
        tls_key, flower_key = _verified_keys(request, invitation)
        if row["certificate"]:
            # A node that never saw our answer asks again.
            certified = x509.load_der_x509_certificate(row["certificate"]).public_key()
            if (row["identity"], row["flower_key"], certified) != (request.identity, flower_key, tls_key):
                raise ForbiddenError("this invitation was already used: ask for a new one")
            return bytes(row["certificate"])
        certificate = _record_keys(database, authority, row["id"], request.identity, tls_key, flower_key)
        database.execute("UPDATE members SET enrolled_at = ? WHERE id = ?", [timestamp(), row["id"]])
        reputation.register(database, row["id"])
        advance_revision(database)
        return certificate


def renew(database: Database, authority: Authority, certificate: bytes) -> bytes:
    members.by_certificate(database, certificate)
    return _certify(authority, _p256(x509.load_der_x509_certificate(certificate).public_key()))


def rotate(database: Database, authority: Authority, certificate: bytes, request: EnrolRequest) -> bytes:
    """Give the caller's membership, and its record with the witness, to the new keys."""
    with database.transaction():
        for identity, issued in database.execute(
            """SELECT previous_identity, certificate FROM members
               WHERE previous_tls_key = ? AND identity = ? AND revoked_at IS NULL""",
            [members.certified_key(certificate), request.identity],
        ).fetchall():
            _verified_keys(request, identity)
            return bytes(issued)
        old = members.by_certificate(database, certificate).identity
        tls_key, flower_key = _verified_keys(request, old)
        if verified_predecessors(request.identity, [request.succession]) != [old]:
            raise ValidationError("the new identity must succeed the member's present one")
        id_ = database.value(
            """UPDATE members SET previous_tls_key = tls_key, previous_identity = identity
               WHERE identity = ? AND revoked_at IS NULL RETURNING id""",
            [old],
        )
        issued = _record_keys(database, authority, id_, request.identity, tls_key, flower_key)
        members.add_succession(database, id_, request.succession)
        for table in ("witnessed", "received"):
            database.execute(
                f"UPDATE OR IGNORE {table} SET identity = ? WHERE identity = ?", [request.identity, old]
            )
        advance_revision(database)
        return issued


def _record_keys(
    database: Database,
    authority: Authority,
    id_: int,
    identity: bytes,
    tls_key: ec.EllipticCurvePublicKey,
    flower_key: bytes,
) -> bytes:
    certificate = _certify(authority, tls_key)
    try:
        database.execute(
            "UPDATE members SET (identity, certificate, tls_key, flower_key) = (?, ?, ?, ?) WHERE id = ?",
            [identity, certificate, members.certified_key(certificate), flower_key, id_],
        )
    except sqlite3.IntegrityError:
        raise ConflictError("these keys already belong to a member: a node joins once") from None
    return certificate


def _certify(authority: Authority, key: ec.EllipticCurvePublicKey) -> bytes:
    return authority.certify_client("member", key, datetime.now(UTC) + CERTIFICATE_LIFETIME)


def _verified_keys(request: EnrolRequest, warrant: bytes) -> tuple[ec.EllipticCurvePublicKey, bytes]:
    """The key to certify, and the Flower key in the form in which Flower's client presents it."""
    if request.protocol != PROTOCOL:
        raise ConflictError(version_mismatch(node=request.protocol, coordinator=PROTOCOL))
    verify_enrol_request(request, warrant)
    try:
        signing_request = x509.load_der_x509_csr(request.certificate_request)
        if not signing_request.is_signature_valid:
            raise ValidationError("the certificate request is not signed by its own key")
        tls_key, flower_key = signing_request.public_key(), load_pem_public_key(request.flower_key)
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise ValidationError("the certificate request or the Flower key cannot be read") from None
    return _p256(tls_key), _p256(flower_key).public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def _p256(key: object) -> ec.EllipticCurvePublicKey:
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1)):
        raise ValidationError("the certificate's key and the Flower key must be P-256 keys")
    return key
