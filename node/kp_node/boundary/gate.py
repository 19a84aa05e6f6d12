"""The one door (promise 3).

`admit` checks policy again, and commits the budget charge and the ledger entry together. The transports
call `release` with the exact bytes before each write to a socket, so nothing unlisted is ever sent.
"""

from collections.abc import Callable

from google.protobuf.message import Message

from kp_node.boundary import budget, ledger
from kp_node.boundary.accounting import Terms
from kp_node.boundary.messages import POLLS, CycleKey, Enrolment, Gradient, Listed, Refusal
from kp_node.home import Home
from kp_node.policy.rules import Policy
from kp_node.store import peers
from kp_proto.errors import KPError
from kp_proto.wire import cycle_pb2
from kp_proto.wire.cycle_pb2 import Plan, Round


class ForbiddenError(KPError):
    """The message may not leave."""

    code = "FORBIDDEN"


class Gate:
    def __init__(self, home: Home, destination: str) -> None:
        self._home = home
        self._destination = destination

    def admit(self, message: Listed, envelope: Callable[[bytes], bytes] = bytes) -> bytes:
        """Check, charge and list a message. Returns the bytes that may now be sent, as often as needed."""
        if not isinstance(message, Listed):
            raise ForbiddenError(f"{type(message).__name__} is not a message that a node sends")
        body = envelope(message.payload.SerializeToString(deterministic=True))
        with self._home.db.transaction():
            ledger.append(self._home.db, {"destination": self._destination, **self._check(message)}, body)
        return body

    def release(self, request: Message, body: bytes) -> None:
        """Let a request reach the socket if it is a poll of a fixed shape, or its bytes are in the ledger."""
        name = request.DESCRIPTOR.full_name
        if name in POLLS:
            kind, allowed = POLLS[name]
            if not {field.name for field, _ in request.ListFields()} <= allowed:
                raise ForbiddenError(f"a {kind} may hold only {', '.join(sorted(allowed))}")
            ledger.count_poll(self._home.db, kind)
        elif not ledger.lists(self._home.db, body):
            raise ForbiddenError(f"this {name} is not in the ledger")

    def _check(self, message: Listed) -> dict[str, object]:
        """Raise unless the message may leave now. Returns what its ledger entry says of it."""
        match message:
            case Enrolment():
                return {"kind": "enrolment"}
            case Refusal(reason):
                name = cycle_pb2.Refusal.Name(reason).removeprefix("REFUSAL_").lower()
                return {"kind": "refusal", "reason": name}
            case CycleKey(plan):
                return {"kind": "cycle_key", **self._cycle(plan)}
            case Gradient(plan, round_, terms, roster, update):
                if terms != terms_of(self._home, plan, round_, len(update.values) // 8):
                    raise budget.StaleError("ε or the pinned peers changed while the gradient was computed")
                budget.charge(self._home.db, roster, plan.model, terms.rho)
                return {
                    "kind": "gradient",
                    **self._cycle(plan),
                    "round": round_.number,
                    "cohort": len(round_.cohort),
                    "noise_sources": terms.noise_sources,
                    "charge": {"rho": terms.rho, "units": len(roster.units), "commitment": roster.commitment},
                }

    def _cycle(self, plan: Plan) -> dict[str, object]:
        policy = training_policy(self._home, plan).settings()
        return {"skill": plan.model, "policy": policy, "cycle": plan.cycle_id.hex(), "rounds": plan.rounds}


def training_policy(home: Home, plan: Plan) -> Policy:
    policy = home.skills().policy(plan.model)
    if not policy.sends_gradients:
        raise ForbiddenError(f"this node has no federated skill named {plan.model!r}")
    return policy


def terms_of(home: Home, plan: Plan, round_: Round, size: int) -> Terms:
    """The terms of a round under the node's present settings."""
    trusted = peers.count_trusted(home.db, (member.identity for member in round_.cohort))
    colluders = home.config.federation.tolerated_colluders
    return Terms.of(training_policy(home, plan), plan.rounds, size, trusted=trusted, colluders=colluders)
