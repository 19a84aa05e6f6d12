"""Pinning: one fingerprint for the whole roster, and one pin for each organisation."""

from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from kp_node.boundary.sync import sync
from kp_node.store import membership, peers
from kp_node.store.membership import Membership
from kp_proto.errors import NotFoundError, ProtocolError, ValidationError
from kp_proto.identity import PROTOCOL, fingerprint, identity_of
from kp_proto.roster import parse_roster_fingerprint, roster_fingerprint, sign_succession
from kp_proto.wire.membership_pb2 import Peer, SyncResponse

OLD, NEW, NEWEST, OTHER, INVENTED = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in range(5))


def print_of(key):
    return fingerprint(identity_of(key))


def peer(name, key, *successions):
    return Peer(name=name, identity=identity_of(key), successions=successions)


def listed(home, *members):
    """Sync with a coordinator that lists these members."""
    state = SyncResponse(revision=1, protocol=PROTOCOL, peers=members)
    sync(home, SimpleNamespace(call=lambda *_: state, membership=membership.read(home.db)))


def pin(home, name, key):
    peers.pin(home.db, name, print_of(key), home.keys.fingerprint)


def states(home):
    return [(row["name"], row["state"]) for row in peers.describe(home.db)]


def trusted(home, *keys):
    return peers.count_trusted(home.db, map(identity_of, keys))


@pytest.fixture
def acme(home):
    membership.save(home.db, Membership("acme", "localhost", 1, 2, b"", b"", b""))
    listed(home, peer("acme", home.keys.identity), peer("globex", OLD), peer("initech", OTHER))
    return home


def agreed(home, globex=OLD):
    """The fingerprint that the other members see."""
    own = home.keys.fingerprint
    return roster_fingerprint([("initech", print_of(OTHER)), ("globex", print_of(globex)), ("acme", own)])


def test_one_fingerprint_pins_every_member_and_nobody_else(acme):
    pin(acme, "gone", INVENTED)
    typed = agreed(acme).upper().replace("-", " ").replace("O", "0")

    assert peers.pin_roster(acme.db, typed, acme.keys.fingerprint) == ["globex", "initech"]

    assert states(acme) == [("globex", "trusted"), ("initech", "trusted")]
    assert trusted(acme, OLD, OTHER, INVENTED, acme.keys.identity) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "shown",
    [
        [peer("globex", INVENTED), peer("initech", OTHER)],
        [peer("globex", OTHER), peer("initech", OLD)],
        [peer("globex", OLD)],
        [peer("globex", OLD), peer("initech", OTHER), peer("hooli", INVENTED)],
        [peer("globex", OLD), peer("initech", OTHER), peer("acme", INVENTED)],
    ],
)
def test_a_roster_that_differs_from_the_other_members_pins_nobody(acme, shown):
    listed(acme, *shown)
    with pytest.raises(ValidationError, match="nothing was pinned"):
        peers.pin_roster(acme.db, agreed(acme), acme.keys.fingerprint)
    assert peers.count_pinned(acme.db) == 0


def test_a_key_listed_under_two_names_is_refused(acme):
    with pytest.raises(ProtocolError, match="twice"):
        listed(acme, peer("globex", OLD), peer("hooli", OLD))


@given(st.lists(st.tuples(st.text(), st.text()), max_size=4))
def test_a_fingerprint_has_200_bits_and_ignores_order(members):
    value = roster_fingerprint(members)
    assert value == roster_fingerprint(reversed(members)) == parse_roster_fingerprint(f" {value}\n")
    assert len(value.replace("-", "")) == 40
    with pytest.raises(ValidationError):
        parse_roster_fingerprint(value[:-1])


def test_a_pin_follows_proven_rotations_and_counts_once(acme):
    pin(acme, "Globex Inc", OLD)
    listed(acme, peer("globex", NEWEST, sign_succession(NEW, NEWEST), sign_succession(OLD, NEW)))

    assert states(acme) == [("globex", "trusted")]
    assert (trusted(acme, NEWEST), trusted(acme, OLD, NEW)) == (1, 0)
    with pytest.raises(ValidationError, match="already pinned as 'Globex Inc'"):
        pin(acme, "globex as it was", OLD)
    listed(acme, peer("globex", OLD), peer("initech", OTHER))
    with pytest.raises(ValidationError, match="a key that was replaced"):
        peers.pin_roster(acme.db, agreed(acme), acme.keys.fingerprint)
    assert (trusted(acme, NEWEST), trusted(acme, OLD)) == (1, 0)


def test_two_pins_of_one_organisation_become_one(acme):
    pin(acme, "first", OLD)
    pin(acme, "second", NEW)
    listed(acme, peer("globex", NEW, sign_succession(OLD, NEW)))
    assert trusted(acme, OLD, NEW) == peers.count_pinned(acme.db) == 1


def test_pinning_a_listed_key_under_another_spelling_replaces_the_earlier_key(acme):
    pin(acme, "globex", OLD)
    listed(acme, peer("globex", NEW))
    pin(acme, "globex 2027", NEW)
    assert (trusted(acme, NEW), trusted(acme, OLD)) == (1, 0)


def test_the_coordinator_cannot_move_a_pin(acme):
    pin(acme, "globex", OLD)
    forged = sign_succession(OTHER, INVENTED)
    forged.previous = identity_of(OLD)
    for proofs in ([], [forged], [sign_succession(OLD, NEW)]):
        listed(acme, peer("globex", INVENTED, *proofs))
        assert (trusted(acme, INVENTED), trusted(acme, OLD)) == (0, 1)
        assert ("globex", "differs from the pin") in states(acme)


@pytest.mark.parametrize("name", ["globex", "GLOBEX", " Globex "])
def test_a_mistyped_or_misplaced_fingerprint_leaves_the_pin_alone(acme, name):
    pin(acme, "globex", OLD)
    mistyped = f"{int(print_of(OLD), 16) ^ 1:064x}"
    with pytest.raises(ValidationError, match="check each digit"):
        peers.pin(acme.db, name, mistyped, acme.keys.fingerprint)
    with pytest.raises(ValidationError, match="lists that fingerprint for 'initech'"):
        pin(acme, name, OTHER)
    assert states(acme) == [("globex", "trusted"), ("initech", "not pinned")]


@pytest.mark.parametrize("name", ["globex", "Globex Inc", "globex  inc"])
def test_a_peer_is_unpinned_under_either_name(acme, name):
    pin(acme, "Globex Inc", OLD)
    peers.unpin(acme.db, name)
    assert trusted(acme, OLD) == 0
    with pytest.raises(NotFoundError):
        peers.unpin(acme.db, name)
