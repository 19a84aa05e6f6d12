"""The one door (promise 3).

`admit` checks policy again, and commits the budget charge and the ledger entry together. The transports
call `release` with the exact bytes before each write to a socket, so nothing unlisted is ever sent.
"""

from collections.abc import Callable

from google.protobuf.message import Message

from kp_node.boundary import anchor, budget, hosting, ledger, pause
from kp_node.boundary.accounting import Terms, lifetime_rho
from kp_node.boundary.budget import Channel, Roster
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
from kp_node.policy.rules import Policy
from kp_node.store import approvals, journal, peers
from kp_proto.errors import KPError
from kp_proto.pool_text import ENTRY_ID
from kp_proto.wire import cycle_pb2
from kp_proto.wire.cycle_pb2 import Plan, Round
from kp_proto.wire.pool_pb2 import Contribution, PatternRelease


class ForbiddenError(KPError):
    """The message may not leave."""

    code = "FORBIDDEN"


class ConsentError(ForbiddenError):
    """The document may leave once the operator gives `consent`."""

    code = "CONSENT_NEEDED"

    def __init__(self, message: str, consent: str) -> None:
        super().__init__(message)
        self.consent = consent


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
            _verified_release(self._home, request)
        elif isinstance(request, Contribution):
            _verified_approval(self._home, request)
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
                if policy != _verified_release(self._home, release):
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
                approval = _verified_approval(self._home, contribution)
                return {
                    "kind": "authored",
                    "skill": approval.skill,
                    "policy": self._home.skills().policy(approval.skill).settings(),
                    "entry": approval.entry_id,
                    "approved_at": approval.approved_at,
                }
            case Withdrawal(request):
                return {"kind": "withdrawal", "entry": _verified_entry_id(request.entry_id)}
            case Vote(ballot):
                return {"kind": "vote", "entry": _verified_entry_id(ballot.entry_id), "valid": ballot.valid}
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


def verify_open(home: Home) -> None:
    """Raise StoppedError if nothing at all may leave."""
    pause.verify(home)
    anchor.verify(home)


def verify_document(home: Home, document: Document) -> None:
    """A model outside the organisation needs a skill that shares text, and consent to the exact bytes."""
    parcel = document.parcel
    if hosting.is_on_premises(home, parcel):
        return
    if not home.skills().policy(document.skill).sends_patterns:
        raise ForbiddenError(
            f"{parcel.model} at {parcel.base_url} is not on premises (see llm.on_premises in node.toml), so "
            "--skill must name a skill that is aggregated with visibility network"
        )
    if not hosting.is_protected(parcel):
        raise ForbiddenError(f"{parcel.base_url} is not on premises, so it needs https")
    if document.consent != parcel.digest:
        given = "no consent was given" if document.consent is None else "the consent is for something else"
        raise ConsentError(
            f"{given}: the whole document, unscrubbed, would go to {parcel.model} at {parcel.url} "
            f"({sum(map(len, parcel.requests)):,} bytes; requests: {len(parcel.requests)})",
            parcel.digest,
        )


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


def _verified_release(home: Home, release: PatternRelease) -> Policy:
    """The skill shares patterns, and every word of the release is in its SKILL.md."""
    installed = home.skills().installed.get(release.skill)
    if installed is None or not installed.policy.sends_patterns:
        raise ForbiddenError(f"{release.skill!r} is not an aggregated skill with visibility network")
    tools = {tool for pattern in release.patterns for stage in pattern.stages for tool in stage.tools}
    if release.domain != installed.domain or not tools <= set(installed.skill.tool_names):
        raise ForbiddenError(f"the release holds a word that is not in the SKILL.md of {release.skill!r}")
    return installed.policy


def _verified_approval(home: Home, contribution: Contribution) -> approvals.Approval:
    skills = home.skills()  # first, since tightening a skill or a unit voids its approvals
    approval = approvals.of_content(home.db, contribution.content)
    if approval is None or not skills.policy(approval.skill).sends_patterns:
        raise ForbiddenError(
            "the operator has not approved this text, or it has changed or been tightened since"
        )
    return approval


def _verified_entry_id(entry_id: str) -> str:
    if not ENTRY_ID.fullmatch(entry_id):
        raise ForbiddenError(f"{entry_id!r} is not the id of a pool entry: see `kp-node pool`")
    return entry_id
