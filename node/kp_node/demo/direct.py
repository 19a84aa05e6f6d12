"""A node that is asked in this process, with its real participant and gate but no socket."""

from collections.abc import Iterable

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from numpy.typing import NDArray

from kp_node.boundary.gate import Gate
from kp_node.boundary.messages import CycleReply
from kp_node.boundary.participant import Participant
from kp_node.boundary.preparation import Preparations
from kp_node.home import Home
from kp_node.store import peers
from kp_proto import cycle, masking
from kp_proto.identity import fingerprint, identity_of
from kp_proto.wire.cycle_pb2 import Plan, Reply, Round


class DirectNode:
    def __init__(self, home: Home) -> None:
        self.home, self.gate, self.preparations = home, Gate(home, "coordinator:1"), Preparations(home)
        self.participant = Participant(home, self.preparations)
        self.due = 0.0
        """When the daemon would have sent the last reply, by `time.monotonic`."""

    def ask(self, instruction: Plan | Round) -> Reply:
        sent, participant = [], self.participant
        answer = participant.answer_offer if isinstance(instruction, Plan) else participant.answer_round
        self.due = answer(instruction.SerializeToString(), lambda reply: sent.append(self.admit(reply)))
        return Reply.FromString(sent[-1])

    def admit(self, reply: CycleReply) -> bytes:
        return self.gate.admit(reply)


class StandIn:
    """Another member of a cohort, whose keys the caller holds."""

    def __init__(self, plan: Plan, identity: Ed25519PrivateKey) -> None:
        secret = X25519PrivateKey.generate()
        self.key = cycle.sign_key(identity, cycle.hash_plan(plan), secret)
        self._masker = masking.Masker(secret, self.key)

    def update(self, round_: Round, values: NDArray[np.int64]) -> bytes:
        return self._masker.mask(values, round_.cohort, cycle.hash_round(round_))


def pin_all(home: Home, identities: Iterable[Ed25519PrivateKey]) -> None:
    for number, identity in enumerate(identities):
        peers.pin(home.db, f"member-{number}", fingerprint(identity_of(identity)), home.keys.fingerprint)
