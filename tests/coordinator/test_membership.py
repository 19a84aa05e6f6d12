import grpc
import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from grpc import StatusCode

from kp_coordinator.base.authority import Authority, new_key
from kp_proto.identity import fingerprint, identity_of
from kp_proto.wire.membership_pb2 import FetchModelRequest, SyncRequest
from tests.coordinator.scripted import Scripted, call

pytestmark = pytest.mark.slow


def enrol(member, request=None):
    with member.invited_channel() as channel:
        future = call(channel, "Enrol", member.enrol_request() if request is None else request)
        future.exception()
    return future


def test_enrolment_makes_a_member_that_the_others_hear_of(coordinator, name):
    first = Scripted(coordinator.run("invite", name).stdout).enrol()
    before = first.sync().result()
    parked = first.sync(before.revision)
    second = Scripted(coordinator.json("invite", f"{name}-b")["token"]).enrol().activate()

    after = parked.result()

    assert 0 != before.revision != after.revision
    assert {peer.name: peer.identity for peer in after.peers} == {
        member.name: identity_of(member.key) for member in (first, second)
    }
    listed = {row.pop("name"): row for row in coordinator.json("members")}
    for member in (first, second):
        print_ = fingerprint(identity_of(member.key))
        assert listed[member.name] == {
            "fingerprint": print_,
            "state": "active",
            "online": member is second,
            "score": 0.1,
            "tier": "new",
        }
    status = coordinator.json("status")
    assert (status["running"], status["online"]) == (True, [second.name])


def test_an_invitation_works_once_and_a_repeat_is_harmless(coordinator, name):
    token = coordinator.invite(name)
    member = Scripted(token).enrol()

    assert enrol(member).result().certificate == member.certificate
    assert enrol(Scripted(token)).code() == StatusCode.PERMISSION_DENIED
    member.tls_key = ec.generate_private_key(ec.SECP256R1())
    assert enrol(member).code() == StatusCode.PERMISSION_DENIED


def test_each_certificate_opens_only_its_own_calls(coordinator, name):
    member = Scripted(coordinator.invite(name)).enrol()

    with member.invited_channel() as invited:
        assert call(invited, "Sync", SyncRequest()).code() == StatusCode.PERMISSION_DENIED
        assert call(invited, "FetchModel", FetchModelRequest()).code() == StatusCode.PERMISSION_DENIED
    assert call(member.rpc, "Enrol", member.enrol_request()).code() == StatusCode.UNAUTHENTICATED
    assert call(member.rpc, "FetchModel", FetchModelRequest(name="none")).code() == StatusCode.NOT_FOUND


def test_the_handshake_needs_a_certificate_from_this_authority(coordinator, name, tmp_path):
    member = Scripted(coordinator.invite(name)).enrol()
    Authority.create(tmp_path)
    expires = x509.load_der_x509_certificate(member.certificate).not_valid_after_utc
    foreign = Authority(tmp_path).certify_client("member", member.tls_key.public_key(), expires)
    other_key = new_key()
    unlisted = Authority(coordinator.path).certify_client("member", other_key.public_key(), expires)

    assert call(member.channel(), "Sync", SyncRequest()).code() == StatusCode.UNAVAILABLE
    for channel, code in (
        (member.channel(member.tls_key, foreign), StatusCode.UNAVAILABLE),
        (member.channel(other_key, unlisted), StatusCode.UNAUTHENTICATED),
    ):
        assert call(channel, "Sync", SyncRequest()).code() == code


def test_an_expired_invitation_is_refused_by_tls_and_by_the_database(coordinator, name):
    assert enrol(Scripted(coordinator.invite(name, hours=1e-9))).code() != StatusCode.OK

    member = Scripted(coordinator.invite(name))  # as on a connection that was opened in time
    expire = "UPDATE members SET invitation_expires_at = '2000' WHERE name = ?"
    coordinator.home.database.execute(expire, [name])
    refusal = enrol(member)
    assert refusal.code() == StatusCode.UNAUTHENTICATED and "expired" in refusal.details()
    assert {row["name"]: row["state"] for row in coordinator.json("members")}[name] == "expired"


def test_a_replaced_or_revoked_invitation_is_refused(coordinator, name):
    old, new = Scripted(coordinator.invite(name)), Scripted(coordinator.invite(name))
    coordinator.json("revoke", name)

    assert enrol(old).code() == StatusCode.UNAUTHENTICATED
    assert enrol(new).code() == StatusCode.PERMISSION_DENIED


def test_a_bad_request_does_not_spend_the_invitation(coordinator, name):
    other = Scripted(coordinator.invite(f"{name}-b")).enrol()
    member = Scripted(coordinator.invite(name))
    own_pem = member.flower_pem
    p384 = ec.generate_private_key(ec.SECP384R1()).public_key()

    for member.flower_pem, code in (
        (b"no key", StatusCode.INVALID_ARGUMENT),
        (p384.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo), StatusCode.INVALID_ARGUMENT),
        (other.flower_pem + b"\n", StatusCode.FAILED_PRECONDITION),
    ):
        assert enrol(member).code() == code
    member.flower_pem = own_pem
    newer, forged = member.enrol_request(), member.enrol_request()
    newer.protocol += 1
    forged.identity = identity_of(other.key)
    assert "upgrade the coordinator" in enrol(member, newer).details()
    assert enrol(member, forged).code() == StatusCode.INVALID_ARGUMENT
    assert enrol(member, b"\xff").code() == StatusCode.INVALID_ARGUMENT

    assert name in [peer.name for peer in member.enrol().sync().result().peers]


def test_revocation_reaches_open_connections_and_parked_calls_on_both_ports(coordinator, name, background):
    member = Scripted(coordinator.invite(name)).enrol().activate()
    parked_sync = member.sync(member.sync().result().revision)
    parked_pull = background(member.pull)

    coordinator.json("revoke", name)

    assert parked_sync.code() == member.sync().code() == StatusCode.PERMISSION_DENIED
    with pytest.raises(grpc.RpcError, match="revoked"):
        member.fetch("any")
    for attempt in (parked_pull.result, member.heartbeat, member.activate):
        with pytest.raises(httpx.HTTPStatusError, match="401"):
            attempt()


def test_a_revoked_node_comes_back_only_by_a_new_invitation(coordinator, name):
    member = Scripted(coordinator.invite(name)).enrol().activate()
    assert "already a member" in coordinator.run("invite", name.upper()).stderr
    coordinator.json("revoke", name)
    old_channel = member.rpc

    member.invitation, member.tls_key = Scripted(coordinator.invite(name)).invitation, new_key()

    assert member.enrol().activate().heartbeat().success
    assert call(old_channel, "Sync", SyncRequest()).code() == StatusCode.PERMISSION_DENIED
