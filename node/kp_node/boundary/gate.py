"""The one door (promise 3).

`admit` checks policy again, and commits the budget charge and the ledger entry together. The transports
call `release` with the exact bytes before each write to a socket, so nothing unlisted is ever sent.
"""

from collections.abc import Callable

from google.protobuf.message import Message

from kp_node.boundary import anchor, budget, hosting, ledger, pause
from kp_node.boundary.accounting import lifetime_rho
from kp_node.boundary.budget import Channel, Roster
from kp_node.boundary.conditions import (
    terms_of,
    training_policy,
    verified_approval,
    verified_entry_id,
    verified_release,
    verify_document,
    verify_open,
)
from kp_node.boundary.messages import (
    POLLS,
    Authored,
    CycleKey,
    Document,
    Enrolment,
    Gradient,
    Listed,
    Patterns,
    Refusal,
    Rotation,
    Vote,
    Withdrawal,
)
from kp_node.home import Home
from kp_node.store import journal
from kp_proto.errors import ForbiddenError
from kp_proto.wire import cycle_pb2
from kp_proto.wire.cycle_pb2 import Plan
from kp_proto.wire.pool_pb2 import Contribution, PatternRelease


class Gate:
    def __init__(self, home: Home, destination: str) -> None:
        self._home = home
        self._destination = destination

    def admit(self, message: Listed, envelope: Callable[[bytes], bytes] = bytes) -> bytes:
        """Check, charge and list a message. Returns the bytes that may now be sent, as often as needed."""
        if not isinstance(message, Listed):
            raise ForbiddenError(f"{type(message).__name__} is not a message that a node sends")
        payload = message.payload
        body = envelope(
            payload if isinstance(payload, bytes) else payload.SerializeToString(deterministic=True)
        )
        with self._home.db.transaction():
            verify_open(self._home)
            ledger.append(self._home.db, {"destination": self._destination, **self._check(message)}, body)
        return body

    def release(self, request: Message | Document, body: bytes) -> None:
        """Let a request reach the socket if it is a poll of a fixed shape, or its bytes are in the ledger."""
        name = "document" if isinstance(request, Document) else request.DESCRIPTOR.full_name
        if isinstance(request, Message) and name in POLLS:
            kind, allowed = POLLS[name]
            if not {field.name for field, _ in request.ListFields()} <= allowed:
                raise ForbiddenError(f"a {kind} may hold only {', '.join(sorted(allowed))}")
            ledger.count_poll(self._home.db, kind)
            return
        if not ledger.lists(self._home.db, body):
            raise ForbiddenError(f"this {name} is not in the ledger")
        # These may have waited in the outbox while their skill was tightened or their approval was voided.
        if isinstance(request, PatternRelease):
            verified_release(self._home, request)
        elif isinstance(request, Contribution):
            verified_approval(self._home, request)
        elif isinstance(request, Document):
            verify_document(self._home, request)
        anchor.advance(self._home)
        pause.verify(self._home)

    def _check(self, message: Listed) -> dict[str, object]:
        """Raise unless the message may leave now. Returns what its ledger entry says of it."""
        match message:
            case Enrolment():
                return {"kind": "enrolment"}
            case Rotation(previous, request):
                return {
                    "kind": "rotation",
                    "previous_identity": previous.hex(),
                    "identity": request.identity.hex(),
                }
            case Refusal(reason):
                name = cycle_pb2.Refusal.Name(reason).removeprefix("REFUSAL_").lower()
                return {"kind": "refusal", "reason": name}
            case CycleKey(plan):
                return {"kind": "cycle_key", **self._cycle(plan)}
            case Gradient(plan, round_, terms, roster, update):
                if terms != terms_of(self._home, plan, round_, len(update.values) // 8):
                    raise budget.StaleError("ε or the pinned peers changed while the gradient was computed")
                return {
                    "kind": "gradient",
                    **self._cycle(plan),
                    "round": round_.number,
                    "cohort": len(round_.cohort),
                    "noise_sources": terms.noise_sources,
                    "charge": self._charge(roster, Channel.GRADIENT, plan.model, terms.rho),
                }
            case Patterns(policy, roster, release):
                if policy != verified_release(self._home, release):
                    raise budget.StaleError("the skill's ε changed while its patterns were counted")
                rho = lifetime_rho(policy.epsilon, policy.delta)
                return {
                    "kind": "patterns",
                    "skill": release.skill,
                    "policy": policy.settings(),
                    "patterns": len(release.patterns),
                    "charge": self._charge(roster, Channel.PATTERN, release.skill, rho),
                }
            case Authored(contribution):
                approval = verified_approval(self._home, contribution)
                return {
                    "kind": "authored",
                    "skill": approval.skill,
                    "policy": self._home.skills().policy(approval.skill).settings(),
                    "entry": approval.entry_id,
                    "approved_at": approval.approved_at,
                }
            case Withdrawal(request):
                return {"kind": "withdrawal", "entry": verified_entry_id(request.entry_id)}
            case Vote(ballot):
                return {"kind": "vote", "entry": verified_entry_id(ballot.entry_id), "valid": ballot.valid}
            case Document():
                return self._document(message)

    def _document(self, document: Document) -> dict[str, object]:
        verify_document(self._home, document)
        parcel, skill = document.parcel, document.skill
        facts: dict[str, object] = {"provider": parcel.provider, "model": parcel.model}
        facts["on_premises"] = hosting.is_on_premises(self._home, parcel)
        if skill is not None:
            facts |= {"skill": skill, "policy": self._home.skills().policy(skill).settings()}
        if not facts["on_premises"]:
            facts["consent"] = parcel.digest
            if document.part == 0:
                about = {"model": parcel.model, "consent": parcel.digest, "requests": len(parcel.requests)}
                journal.record(self._home.db, "consented", parcel.url, about)
        return {"kind": "document", **facts}

    def _charge(self, roster: Roster, channel: Channel, skill: str, rho: int) -> dict[str, object]:
        try:
            budget.charge(self._home.db, roster, channel, skill, rho)
        except budget.RolledBackError as error:
            anchor.stop(self._home, str(error))
        return {"rho": rho, "units": len(roster.units), "commitment": roster.commitment}

    def _cycle(self, plan: Plan) -> dict[str, object]:
        policy = training_policy(self._home, plan).settings()
        return {"skill": plan.model, "policy": policy, "cycle": plan.cycle_id.hex(), "rounds": plan.rounds}
