import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from kp_node.audit import entries
from kp_node.boundary.accounting import epsilon_of, lifetime_rho
from kp_node.demo.direct import StandIn
from kp_node.store import peers
from kp_proto import cycle, masking
from kp_proto.identity import identity_of, sign
from kp_proto.wire import cycle_pb2 as wire
from tests.builders import install
from tests.node.boundary.scripted import (
    SHAPE,
    WEIGHTS,
    Member,
    allow_unpinned,
    invented,
    plan_of,
    round_of,
)

pytestmark = pytest.mark.slow

PLAN = plan_of()
LIFETIME = lifetime_rho(4.0, 1e-6)


@pytest.fixture
def member(new_member):
    return Member(new_member())


@pytest.fixture
def trio(new_member):
    """Three real nodes that pin each other and have joined PLAN, and their cohort."""
    members = [Member(new_member(), pins=()) for _ in range(3)]
    for one in members:
        for number, other in enumerate(members):
            if other is not one:
                peers.pin(
                    one.home.db, f"peer-{number}", other.home.keys.fingerprint, one.home.keys.fingerprint
                )
    return members, [one.ask(PLAN).key for one in members]


def total(replies):
    return masking.unmask([reply.update.values for reply in replies], SHAPE.update_size)


def is_masked(values):
    return np.median(np.abs(values.astype(float))) > 2**60


def weights_of(value):
    return np.full(SHAPE.weight_count, value, "<f4").tobytes()


def test_an_honest_round_unmasks_to_a_sum_with_everyones_noise(trio):
    members, cohort = trio
    replies = [one.ask(round_of(PLAN, cohort)) for one in members]
    assert all(is_masked(total([reply])) for reply in replies)
    assert total(replies).std() == pytest.approx(masking.SIGMA * 3**0.5, rel=0.08)
    assert members[0].spent() == [LIFETIME // 4] * 5


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rounds": 201}, wire.REFUSAL_INVALID),
        ({"rounds": 0}, wire.REFUSAL_INVALID),
        ({"tools": ["a", "a"]}, wire.REFUSAL_INVALID),
        ({"tools": map(str, range(5000))}, wire.REFUSAL_INVALID),
        ({"cycle_id": bytes(5000)}, wire.REFUSAL_INVALID),
        ({"protocol": 1}, wire.REFUSAL_VERSION),
        ({"kind": "another/1"}, wire.REFUSAL_INVALID),
        ({"encoder": "384-" + "0" * 64}, wire.REFUSAL_ENCODER),
        ({"tools": ["lookup", "refund", "a_guess"]}, wire.REFUSAL_MODEL),
        ({"tools": ["lookup"]}, wire.REFUSAL_MODEL),
        ({"model": "another"}, wire.REFUSAL_POLICY),
    ],
)
def test_a_bad_plan_is_refused(member, changes, reason):
    assert member.ask(plan_of(**changes)).refusal == reason


def test_a_plan_that_leaves_no_room_for_a_signal_is_refused(new_member):
    assert Member(new_member(epsilon=0.01)).ask(plan_of(rounds=200)).refusal == wire.REFUSAL_INVALID


@pytest.mark.parametrize(
    "settings",
    [{"level": "private"}, {"level": "aggregated", "visibility": "network"}, {"visibility": "private"}],
)
def test_only_a_federated_skill_joins(new_member, settings):
    assert Member(new_member(**settings)).ask(PLAN).refusal == wire.REFUSAL_POLICY


def swapped(signed):
    other = X25519PrivateKey.generate().public_key().public_bytes_raw()
    return wire.SignedKey(identity=signed.identity, key=other, signature=signed.signature)


BAD_ROUNDS = {
    "a cohort of one": lambda own, a, b: round_of(PLAN, [own]),
    "a cohort of two": lambda own, a, b: round_of(PLAN, [own, a]),
    "a member twice": lambda own, a, b: round_of(PLAN, [own, a, a]),
    "the node three times": lambda own, a, b: round_of(PLAN, [own, own, own]),
    "without the node": lambda own, a, b: round_of(PLAN, [a, b, *invented(PLAN)]),
    "its own key swapped": lambda own, a, b: round_of(PLAN, [swapped(own), a, b]),
    "a peer's key swapped": lambda own, a, b: round_of(PLAN, [own, swapped(a), b]),
    "a key of another plan": lambda own, a, b: round_of(PLAN, [own, *invented(plan_of(rounds=5))]),
    "round zero": lambda *cohort: round_of(PLAN, cohort, 0),
    "a round past the plan": lambda *cohort: round_of(PLAN, cohort, 5),
    "NaN weights": lambda *cohort: round_of(PLAN, cohort, weights=weights_of(np.nan)),
    "huge weights": lambda *cohort: round_of(PLAN, cohort, weights=weights_of(1e30)),
    "too few weights": lambda *cohort: round_of(PLAN, cohort, weights=WEIGHTS[:-4]),
}


@pytest.mark.parametrize("name", BAD_ROUNDS)
def test_a_bad_round_is_refused_and_costs_nothing(member, name):
    cohort = member.join(PLAN)
    assert member.ask(BAD_ROUNDS[name](*cohort)).refusal == wire.REFUSAL_INVALID
    assert member.spent() == [0] * 5
    assert member.ask(round_of(PLAN, cohort)).HasField("update")


def test_a_key_swapped_after_a_good_round_is_refused(member):
    own, a, b = member.join(PLAN)
    member.ask(round_of(PLAN, [own, a, b]))
    assert member.ask(round_of(PLAN, [own, swapped(a), b], 2)).refusal == wire.REFUSAL_INVALID


def test_a_round_is_answered_once(member):
    cohort = member.join(PLAN)
    assert member.ask(round_of(PLAN, cohort, 2)).HasField("update")
    assert [member.ask(round_of(PLAN, cohort, number)).refusal for number in (2, 1)] == [
        wire.REFUSAL_INVALID
    ] * 2
    assert member.spent() == [LIFETIME // 4] * 5


def test_a_restarted_node_does_not_answer_for_its_old_key(member):
    cohort = member.join(PLAN)
    assert Member(member.home).ask(round_of(PLAN, cohort)).refusal == wire.REFUSAL_NO_KEY


def test_repeating_a_plan_for_ever_never_passes_epsilon(member):
    for rounds in (4, 4, 3, 1, 200):
        plan = plan_of(rounds=rounds)
        cohort = member.join(plan)
        for number in range(1, min(rounds, 3) + 1):
            assert member.ask(round_of(plan, cohort, number)).HasField("update")
    charges = [entry["charge"] for entry in entries.read_all(member.home.db) if "charge" in entry]
    paid = sum(charge["rho"] for charge in charges if charge["units"])
    assert member.spent() == [paid] * 5
    assert 3.99 < epsilon_of(paid, 1e-6) <= 4
    assert charges[-1]["units"] == 0


@pytest.mark.parametrize("pinned_count", [0, 1])
def test_a_round_without_a_pinned_organisations_noise_is_refused_and_costs_nothing(member, pinned_count):
    own, *others = member.join(PLAN)
    cohort = [own, *others[:pinned_count], *invented(PLAN, 5)]
    assert member.ask(round_of(PLAN, cohort)).refusal == wire.REFUSAL_PEERS
    assert member.spent() == [0] * 5


def test_a_node_with_no_pins_declines_the_offer_until_it_opts_out(new_member, caplog):
    member = Member(new_member(), pins=())
    assert member.ask(PLAN).refusal == wire.REFUSAL_PEERS
    assert "kp-node trust --roster" in caplog.text
    allow_unpinned(member.home)
    assert member.ask(round_of(PLAN, [member.ask(PLAN).key, *invented(PLAN)])).HasField("update")


@pytest.mark.parametrize(("colluders", "peers_needed"), [(0, 1), (1, 2), (2, 3)])
def test_each_tolerated_colluder_needs_one_more_pinned_peer(new_member, colluders, peers_needed):
    identities = [Ed25519PrivateKey.generate() for _ in range(3)]
    member = Member(new_member(), pins=identities)
    (member.home.path / "node.toml").write_text(f"federation.tolerated_colluders = {colluders}")
    own, keys = member.ask(PLAN).key, [StandIn(PLAN, identity).key for identity in identities]
    replies = [member.ask(round_of(PLAN, [own, *keys[:n], *invented(PLAN)], n + 1)) for n in range(4)]
    assert [reply.HasField("update") for reply in replies] == [n >= peers_needed for n in range(4)]


def test_a_peer_unpinned_while_a_gradient_is_computed_stops_it(member):
    cohort = member.join(PLAN)
    member.before_gate = lambda: member.home.db.execute("DELETE FROM pinned_peers")
    assert member.ask(round_of(PLAN, cohort)).refusal == wire.REFUSAL_PEERS


def test_a_model_that_is_hardly_mapped_is_declined(new_member):
    member = Member(new_member(tools=("find", "pay_back", "hand_over")))
    assert member.ask(PLAN).refusal == wire.REFUSAL_MODEL


def test_offers_are_capped_for_the_day_even_across_a_restart(member):
    (member.home.path / "node.toml").write_text("federation.offers_per_day = 2")
    assert [member.ask(PLAN).refusal for _ in range(3)] == [0, 0, wire.REFUSAL_LIMIT]
    assert Member(member.home).ask(PLAN).refusal == wire.REFUSAL_LIMIT
    member.home.db.execute("UPDATE offers SET day = date(day, '-1 day')")
    assert member.ask(PLAN).HasField("key")


def test_invented_members_buy_no_larger_signal(trio):
    (first, *_), cohort = trio
    allow_unpinned(first.home)
    first.ask(round_of(PLAN, [cohort[0], *invented(PLAN, 20)], 1))
    first.ask(round_of(PLAN, [*cohort, *invented(PLAN, 20)], 2))
    assert [entry["noise_sources"] for entry in entries.read_all(first.home.db) if "charge" in entry] == [
        1,
        2,
    ]


def test_an_invented_member_that_signs_a_real_peers_key_unmasks_nothing(trio):
    (first, *_), (own, peer, _) = trio
    allow_unpinned(first.home)
    # The node adds one mask and subtracts the other if its identity lies between theirs.
    candidates = (Ed25519PrivateKey.generate() for _ in range(100_000))
    key = next(
        key for key in candidates if (identity_of(key) < own.identity) != (peer.identity < own.identity)
    )
    signature = sign(key, "key", cycle.hash_plan(PLAN), peer.key)
    twin = wire.SignedKey(identity=identity_of(key), key=peer.key, signature=signature)
    reply = first.ask(round_of(PLAN, [own, peer, twin]))
    assert reply.HasField("update")
    assert is_masked(total([reply]))


@pytest.mark.parametrize("difference", ["weights", "cohort", "number"])
def test_showing_nodes_different_rounds_leaves_the_sum_masked(trio, difference):
    members, cohort = trio
    other = {
        "weights": round_of(PLAN, cohort, weights=weights_of(0.5)),
        "cohort": round_of(PLAN, cohort[::-1]),
        "number": round_of(PLAN, cohort, 2),
    }[difference]
    assert is_masked(
        total([members[0].ask(other), *(one.ask(round_of(PLAN, cohort)) for one in members[1:])])
    )


def test_an_invented_dropout_is_charged_and_shrinks_the_signal(trio):
    (first, second, _), cohort = trio
    allow_unpinned(first.home)
    assert is_masked(total([one.ask(round_of(PLAN, cohort)) for one in (first, second)]))
    first.ask(round_of(PLAN, [*cohort[:2], *invented(PLAN, 1)], 2))
    assert first.spent() == [2 * (LIFETIME // 4)] * 5
    assert list(entries.read_all(first.home.db))[-1]["noise_sources"] == 1


def test_a_skill_made_private_in_mid_cycle_sends_no_more(member):
    cohort = member.join(PLAN)
    install(member.home, level="private")
    assert member.ask(round_of(PLAN, cohort)).refusal == wire.REFUSAL_POLICY
