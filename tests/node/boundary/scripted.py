"""A coordinator that a test steers, talking to real participants, gates and databases without a socket."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from kp_node.boundary.gate import Gate
from kp_node.boundary.participant import Participant
from kp_proto import cycle
from kp_proto.advisor import DEFAULT_ENCODER, KIND, Shape
from kp_proto.identity import PROTOCOL
from kp_proto.wire.cycle_pb2 import Plan, Reply, Round
from tests.builders import TOOLS

SHAPE = Shape(TOOLS, DEFAULT_ENCODER)
WEIGHTS = SHAPE.encode(SHAPE.initial())


def plan_of(**changes):
    fields = {"protocol": PROTOCOL, "cycle_id": bytes(16), "model": "support", "tools": TOOLS, "rounds": 4}
    return Plan(**fields | {"encoder": DEFAULT_ENCODER, "kind": KIND} | changes)


def round_of(plan, cohort, number=1, weights=WEIGHTS):
    return Round(plan_hash=cycle.hash_plan(plan), number=number, weights=weights, cohort=cohort)


def invented(plan, count=2):
    return [
        cycle.sign_key(Ed25519PrivateKey.generate(), cycle.hash_plan(plan), X25519PrivateKey.generate())
        for _ in range(count)
    ]


class Member:
    def __init__(self, home):
        self.home, self.participant, self.gate = home, Participant(home), Gate(home, "coordinator:1")
        self.before_gate = lambda: None

    def ask(self, instruction):
        sent = []

        def admit(message):
            self.before_gate()
            sent.append(self.gate.admit(message))

        answer = (
            self.participant.answer_offer if isinstance(instruction, Plan) else self.participant.answer_round
        )
        answer(instruction.SerializeToString(), admit)
        [body] = sent
        return Reply.FromString(body)

    def join(self, plan):
        """Returns a cohort of this node and two invented members."""
        return [self.ask(plan).key, *invented(plan)]

    def spent(self):
        return [spent for (spent,) in self.home.db.execute("SELECT spent FROM privacy_units ORDER BY id")]
