"""A coordinator that a test steers, talking to real participants, gates and databases without a socket."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kp_node.demo.direct import DirectNode, StandIn, pin_all
from kp_node.store import tools
from kp_proto import cycle
from kp_proto.advisor import DEFAULT_ENCODER, KIND, Shape
from kp_proto.identity import PROTOCOL
from kp_proto.tools import Tool
from kp_proto.wire.cycle_pb2 import Plan, Round
from tests.builders import TOOLS

SHAPE = Shape(TOOLS, DEFAULT_ENCODER)
WEIGHTS = SHAPE.encode(SHAPE.initial())
_PINNED = [Ed25519PrivateKey.from_private_bytes(bytes([number]) * 32) for number in (1, 2)]


def plan_of(**changes):
    fields = {"protocol": PROTOCOL, "cycle_id": bytes(16), "model": "support", "tools": TOOLS, "rounds": 4}
    return Plan(**fields | {"encoder": DEFAULT_ENCODER, "kind": KIND} | changes)


def round_of(plan, cohort, number=1, weights=WEIGHTS):
    return Round(plan_hash=cycle.hash_plan(plan), number=number, weights=weights, cohort=cohort)


def invented(plan, count=2):
    return [StandIn(plan, Ed25519PrivateKey.generate()).key for _ in range(count)]


def pinned(plan):
    """The keys of the two organisations that every Member has pinned."""
    return [StandIn(plan, identity).key for identity in _PINNED]


def accept_model(home):
    if not tools.read_model(home.db, "support"):
        tools.save_model(home.db, "support", "", [Tool(name) for name in TOOLS])


def allow_unpinned(home):
    (home.path / "node.toml").write_text("federation.allow_unpinned_rounds = true")


class Member(DirectNode):
    def __init__(self, home, pins=_PINNED):
        super().__init__(home)
        self.before_gate = lambda: None
        accept_model(home)
        pin_all(home, pins)

    def admit(self, reply):
        self.before_gate()
        return super().admit(reply)

    def join(self, plan):
        """Returns a cohort of this node and its two pinned peers."""
        return [self.ask(plan).key, *pinned(plan)]

    def spent(self):
        return [spent for (spent,) in self.home.db.execute("SELECT spent FROM privacy_units ORDER BY id")]
