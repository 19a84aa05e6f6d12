"""Who belongs to the federation. Both ports ask here on every call, so a revocation needs no restart."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from kp_coordinator.base.schema import advance_revision
from kp_proto.clock import timestamp
from kp_proto.errors import AuthenticationError, ForbiddenError, NotFoundError
from kp_proto.limits import MAX_COHORT, MAX_SUCCESSIONS
from kp_proto.wire.membership_pb2 import Peer, Succession
from kp_runtime.database import Database

_ACTIVE = "SELECT name, identity, flower_key FROM members WHERE revoked_at IS NULL AND identity IS NOT NULL"


@dataclass(frozen=True)
class Member:
    name: str
    identity: bytes
    flower_key: bytes


@dataclass(frozen=True)
class Standing:
    name: str
    identity: bytes | None
    state: Literal["invited", "expired", "active", "revoked", "left"]
    account: int | None
    last_contact_at: str | None
    version: str | None
    issuer: str | None


def active(database: Database) -> list[Member]:
    return [Member(*row) for row in database.execute(f"{_ACTIVE} ORDER BY name")]


def roster(database: Database) -> list[Peer]:
    """The active members, each with the proofs that lead back from its present key."""
    peers = {member.identity: Peer(name=member.name, identity=member.identity) for member in active(database)}
    for identity, proof in database.execute(
        """SELECT identity, proof FROM successions JOIN members ON members.id = member
           WHERE revoked_at IS NULL ORDER BY successions.id DESC"""
    ):
        if identity in peers:
            peers[identity].successions.append(Succession.FromString(proof))
    return list(peers.values())


def add_succession(database: Database, member: int, succession: Succession) -> None:
    succession.DiscardUnknownFields()  # every member will be sent it
    database.execute(
        "INSERT INTO successions (member, proof) VALUES (?, ?)", [member, succession.SerializeToString()]
    )
    database.execute(
        """DELETE FROM successions
           WHERE id IN (SELECT id FROM successions WHERE member = ? ORDER BY id DESC LIMIT -1 OFFSET ?)""",
        [member, MAX_SUCCESSIONS],
    )


def by_flower_key(database: Database, flower_key: bytes) -> Member | None:
    rows = database.execute(f"{_ACTIVE} AND flower_key = ?", [flower_key]).fetchall()
    return Member(*rows[0]) if rows else None


@lru_cache(maxsize=2 * MAX_COHORT)
def certified_key(certificate: bytes) -> bytes:
    key = x509.load_der_x509_certificate(certificate).public_key()
    return key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def by_certificate(database: Database, certificate: bytes) -> Member:
    key = certified_key(certificate)
    if rows := database.execute(f"{_ACTIVE} AND tls_key = ?", [key]).fetchall():
        return Member(*rows[0])
    if database.value("SELECT 1 FROM members WHERE previous_tls_key = ?", [key]):
        raise ForbiddenError(
            "these keys were replaced: if `kp-node rotate-keys` was interrupted, run it again"
        )
    if database.value("SELECT 1 FROM members WHERE tls_key = ?", [key]):
        raise ForbiddenError("this membership was revoked: ask the coordinator's operator for an invitation")
    if database.value("SELECT 1 FROM members WHERE invitation = ?", [certificate]):
        raise ForbiddenError("an invitation opens enrolment and nothing else")
    raise AuthenticationError("this certificate belongs to no member")


def account_of(database: Database, name: str) -> int:
    """What holds the reputation, parts and votes of the latest member of this name, even a revoked one."""
    latest = "SELECT account FROM members WHERE name = ? AND account IS NOT NULL ORDER BY id DESC LIMIT 1"
    if (account := database.value(latest, [name])) is None:
        raise NotFoundError(f"no member named {name} ever joined: `kp-coordinator members` lists them")
    return int(account)


def standings(database: Database) -> list[Standing]:
    """The latest standing of every name that was ever invited."""
    rows = database.execute(
        """SELECT name, identity, CASE
               WHEN has_left THEN 'left'
               WHEN revoked_at IS NOT NULL THEN 'revoked'
               WHEN identity IS NOT NULL THEN 'active'
               WHEN invitation_expires_at <= ? THEN 'expired'
               ELSE 'invited' END, account, last_contact_at, version, issuer
           FROM members WHERE id IN (SELECT max(id) FROM members GROUP BY name) ORDER BY name""",
        [timestamp()],
    )
    return [Standing(*row) for row in rows]


def note_contact(database: Database, member: Member, version: str, certificate: bytes) -> None:
    issuer = x509.load_der_x509_certificate(certificate).issuer.rfc4514_string()
    database.execute(
        """UPDATE members SET (last_contact_at, version, issuer) = (?, coalesce(?, version), ?)
           WHERE identity = ? AND revoked_at IS NULL""",
        [timestamp(), version or None, issuer, member.identity],
    )


def expire_invitations(database: Database) -> None:
    database.execute(
        "UPDATE members SET invitation_expires_at = min(invitation_expires_at, ?) WHERE identity IS NULL",
        [timestamp()],
    )


def leave(database: Database, certificate: bytes) -> None:
    with database.transaction():
        database.execute(
            "UPDATE members SET revoked_at = ?, has_left = 1 WHERE identity = ? AND revoked_at IS NULL",
            [timestamp(), by_certificate(database, certificate).identity],
        )
        advance_revision(database)


def revoke(database: Database, name: str) -> None:
    """End a membership, or an invitation that is not used yet. Doing it twice is harmless."""
    with database.transaction():
        update = "UPDATE members SET revoked_at = coalesce(revoked_at, ?) WHERE name = ?"
        if not database.execute(update, [timestamp(), name]).rowcount:
            raise NotFoundError(f"no member is named {name}: `kp-coordinator members` lists them")
        advance_revision(database)
