"""Whatever one member sends, a cycle neither fails nor lets it into the sum."""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from kp_coordinator.membership.members import Member
from kp_coordinator.training.cycle import Cycle
from kp_coordinator.training.optimiser import Optimiser
from kp_proto.advisor import Shape
from kp_proto.cycle import hash_plan, hash_round, sign_key, sign_update
from kp_proto.identity import identity_of
from kp_proto.wire.cycle_pb2 import Reply

SHAPE = Shape(("tool",), f"1-{'0' * 64}")
KEYS = {name: Ed25519PrivateKey.from_private_bytes(name.encode() * 32) for name in "abcd"}
MEMBERS = [Member(name, identity_of(key), b"") for name, key in KEYS.items()]

damages = st.one_of(
    st.binary().map(lambda noise: lambda body: noise),
    st.integers(min_value=0).map(lambda at: lambda body: body[: at % len(body)]),
    st.integers(min_value=0).map(lambda at: lambda body: flip(body, at % len(body))),
)


def flip(body, at):
    return body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]


def offered():
    cycle = Cycle("model", SHAPE, Optimiser(SHAPE.layout(), None, 2), 2)
    plan_hash = hash_plan(cycle.plan)
    return cycle, {
        name: Reply(key=sign_key(key, plan_hash, X25519PrivateKey.generate())).SerializeToString()
        for name, key in KEYS.items()
    }


@given(damages)
def test_a_damaged_key_leaves_out_its_sender_alone(damage):
    cycle, replies = offered()

    cycle.take_keys(MEMBERS, replies | {"b": damage(replies["b"])})

    assert cycle.members == ["a", "c", "d"]


@given(damages)
def test_a_damaged_update_voids_the_round_and_drops_its_sender(damage):
    cycle, replies = offered()
    cycle.take_keys(MEMBERS, replies)
    round_hash = hash_round(cycle.next_round(MEMBERS))
    values = np.zeros(SHAPE.update_size, "<u8").tobytes()
    for name, key in KEYS.items():
        replies[name] = Reply(update=sign_update(key, round_hash, values)).SerializeToString()

    cycle.take_updates(replies | {"b": damage(replies["b"])})

    assert (cycle.void_rounds, cycle.dropped, cycle.draft().weights) == (1, ["b"], None)
    following = cycle.next_round(MEMBERS)
    assert (following.number, len(following.cohort)) == (2, 3)
