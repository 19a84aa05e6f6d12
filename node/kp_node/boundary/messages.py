"""The closed list of what a node can send. The gate takes nothing else.

Each class states its kind in the ledger, when it may leave, what is checked again before each write to a
socket, and whether it charges a budget. The gate, the outbox and the audit's replay all work from that.
Only `Gradient` and `Patterns` depend on traces, and only `Authored` and `Document` hold free text.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from google.protobuf.message import Message

from kp_node.base.policy import Policy
from kp_node.boundary import conditions
from kp_node.boundary.accounting import RoundCost, lifetime_rho
from kp_node.boundary.budget import Channel, Roster, StaleError
from kp_node.boundary.hosting import Parcel
from kp_node.home import Home
from kp_node.learning.recipe import Recipe
from kp_node.store import journal
from kp_proto.identity import PROTOCOL
from kp_proto.wire import pool_pb2
from kp_proto.wire.cycle_pb2 import REFUSAL_VERSION, MaskedUpdate, Plan, Reply, Round, SignedKey
from kp_proto.wire.cycle_pb2 import Refusal as Reason
from kp_proto.wire.membership_pb2 import EnrolRequest

Facts = Mapping[str, Any]
"""What a ledger entry says of its message."""


class Listed(ABC):
    """A message that gets a ledger entry."""

    kind: ClassVar[str]

    @abstractmethod
    def payload(self) -> Message | bytes: ...

    @abstractmethod
    def check(self, home: Home) -> Facts:
        """Raise unless the message may leave now. The gate calls this under the write lock."""

    @staticmethod
    @abstractmethod
    def recheck(home: Home, entry: Facts, request: Any) -> None:
        """Raise if settings have changed so that a request that was admitted may no longer be sent."""


class Charge(NamedTuple):
    roster: Roster
    skill: str
    rho: int


class Charged(Listed):
    """A message that depends on traces. Each conversation behind it pays, and the audit replays that."""

    channel: ClassVar[Channel]

    @abstractmethod
    def charge(self) -> Charge: ...


class Unconditional(Listed):
    """A message that holds nothing that a privacy setting governs."""

    @staticmethod
    def recheck(home: Home, entry: Facts, request: Any) -> None:
        return


class CycleReply(Listed):
    """An answer to an offer or a round."""


class PoolMessage(Listed):
    """A message that waits in the outbox, as bytes, until the coordinator takes it."""

    method: ClassVar[str]
    request_type: ClassVar[type[Message]]


@dataclass(frozen=True)
class Enrolment(Unconditional):
    """The node's public keys."""

    kind = "enrolment"
    request: EnrolRequest

    def payload(self) -> Message:
        return self.request

    def check(self, home: Home) -> Facts:
        return {}


@dataclass(frozen=True)
class Rotation(Unconditional):
    """The public keys that replace an identity's."""

    kind = "rotation"
    previous_identity: bytes
    request: EnrolRequest

    def payload(self) -> Message:
        return self.request

    def check(self, home: Home) -> Facts:
        return {"previous_identity": self.previous_identity.hex(), "identity": self.request.identity.hex()}


@dataclass(frozen=True)
class Refusal(Unconditional, CycleReply):
    """A fixed code."""

    kind = "refusal"
    reason: Reason

    def payload(self) -> Message:
        return Reply(refusal=self.reason, protocol=PROTOCOL if self.reason == REFUSAL_VERSION else 0)

    def check(self, home: Home) -> Facts:
        return {"reason": Reason.Name(self.reason).removeprefix("REFUSAL_").lower()}


@dataclass(frozen=True)
class CycleKey(Unconditional, CycleReply):
    """A fresh public key, which says that the node will take part in a cycle."""

    kind = "cycle_key"
    plan: Plan
    recipe: Recipe
    key: SignedKey

    def payload(self) -> Message:
        return Reply(key=self.key)

    def check(self, home: Home) -> Facts:
        conditions.verify_offer(home, self.plan, self.recipe)
        conditions.count_offer(home, self.plan.model)
        return _cycle_facts(home, self.plan)


@dataclass(frozen=True)
class Gradient(Charged, CycleReply):
    """A clipped, noised and masked sum over the roster's conversations."""

    kind, channel = "gradient", Channel.GRADIENT
    plan: Plan
    recipe: Recipe
    round: Round
    cost: RoundCost
    roster: Roster
    update: MaskedUpdate

    def payload(self) -> Message:
        return Reply(update=self.update)

    def check(self, home: Home) -> Facts:
        conditions.verify_recipe(home, self.plan, self.recipe)
        if self.cost != conditions.cost_of(home, self.plan, self.round, len(self.update.values) // 8):
            raise StaleError("ε or the pinned peers changed while the gradient was computed")
        return {
            **_cycle_facts(home, self.plan),
            "round": self.round.number,
            "cohort": len(self.round.cohort),
            "noise_sources": self.cost.noise_sources,
        }

    @staticmethod
    def recheck(home: Home, entry: Facts, request: Any) -> None:
        conditions.training_policy(home, entry["skill"])

    def charge(self) -> Charge:
        return Charge(self.roster, self.plan.model, self.cost.rho)


@dataclass(frozen=True)
class Patterns(Charged, PoolMessage):
    """Noised counts of the tool sequences of the roster's conversations, in words from the skill."""

    kind, channel = "patterns", Channel.PATTERN
    method, request_type = "Pool/Release", pool_pb2.PatternRelease
    policy: Policy
    roster: Roster
    release: pool_pb2.PatternRelease

    def payload(self) -> Message:
        return self.release

    def check(self, home: Home) -> Facts:
        if self.policy != conditions.verified_release(home, self.release):
            raise StaleError("the skill's ε changed while its patterns were counted")
        return {**_skill_facts(home, self.release.skill), "patterns": len(self.release.patterns)}

    @staticmethod
    def recheck(home: Home, entry: Facts, request: pool_pb2.PatternRelease) -> None:
        conditions.verified_release(home, request)

    def charge(self) -> Charge:
        return Charge(self.roster, self.release.skill, lifetime_rho(self.policy.epsilon, self.policy.delta))


@dataclass(frozen=True)
class Authored(PoolMessage):
    """A scrubbed pattern, procedure or SKILL.md, whose exact text the operator approved."""

    kind = "authored"
    method, request_type = "Pool/Contribute", pool_pb2.Contribution
    contribution: pool_pb2.Contribution

    def payload(self) -> Message:
        return self.contribution

    def check(self, home: Home) -> Facts:
        approval = conditions.verified_approval(home, self.contribution)
        facts = _skill_facts(home, approval.skill)
        return {**facts, "entry": approval.entry_id, "approved_at": approval.approved_at}

    @staticmethod
    def recheck(home: Home, entry: Facts, request: pool_pb2.Contribution) -> None:
        conditions.verified_approval(home, request)


@dataclass(frozen=True)
class Withdrawal(Unconditional, PoolMessage):
    """The id of a pool entry, from the operator."""

    kind = "withdrawal"
    method, request_type = "Pool/Withdraw", pool_pb2.Withdrawal
    request: pool_pb2.Withdrawal

    def payload(self) -> Message:
        return self.request

    def check(self, home: Home) -> Facts:
        return {"entry": conditions.verified_entry_id(self.request.entry_id)}


@dataclass(frozen=True)
class Vote(Unconditional, PoolMessage):
    """The id of a pool entry and the operator's yes or no."""

    kind = "vote"
    method, request_type = "Pool/Vote", pool_pb2.Ballot
    ballot: pool_pb2.Ballot

    def payload(self) -> Message:
        return self.ballot

    def check(self, home: Home) -> Facts:
        return {"entry": conditions.verified_entry_id(self.ballot.entry_id), "valid": self.ballot.valid}


@dataclass(frozen=True)
class Document(Listed):
    """One request of a parcel, with the skill that the operator named and the consent that they gave."""

    kind = "document"
    parcel: Parcel
    part: int
    skill: str | None
    consent: str | None

    def payload(self) -> bytes:
        return self.parcel.requests[self.part]

    def check(self, home: Home) -> Facts:
        parcel = self.parcel
        conditions.verify_document(home, parcel, self.skill, self.consent)
        if self.part == 0:
            about = {"model": parcel.model, "consent": parcel.digest, "requests": len(parcel.requests)}
            journal.record(home.db, "consented", parcel.url, about)
        return {
            "provider": parcel.provider,
            "model": parcel.model,
            "on_premises": False,
            **({"remote_host": parcel.remote_host} if parcel.remote_host else {}),
            **(_skill_facts(home, self.skill) if self.skill else {}),
            "consent": parcel.digest,
        }

    @staticmethod
    def recheck(home: Home, entry: Facts, request: "Document") -> None:
        conditions.verify_document(home, request.parcel, request.skill, request.consent)


KINDS: Mapping[str, type[Listed]] = {
    each.kind: each
    for each in (
        Enrolment,
        Rotation,
        Refusal,
        CycleKey,
        Gradient,
        Patterns,
        Authored,
        Withdrawal,
        Vote,
        Document,
    )
}
"""The messages that get a ledger entry. The gate refuses a class that is not here."""

POLLS = {
    "flwr.proto.ActivateNodeRequest": ("connect", {"public_key", "heartbeat_interval"}),
    "flwr.proto.DeactivateNodeRequest": ("disconnect", {"node_id"}),
    "flwr.proto.SendNodeHeartbeatRequest": ("heartbeat", {"node", "heartbeat_interval"}),
    "flwr.proto.PullMessagesRequest": ("poll", {"node"}),
    "kp.v1.SyncRequest": ("sync", {"revision", "version"}),
    "kp.v1.FetchModelRequest": ("fetch", {"name"}),
    "kp.v1.RenewRequest": ("renewal", set()),
    "kp.v1.LeaveRequest": ("departure", set()),
    "kp.v1.CosignRequest": ("checkpoint", {"note", "proof"}),
    "kp.v1.TestifyRequest": ("receipts", {"after"}),
    "kp.v1.MirrorRequest": ("mirror", {"epoch", "cursor"}),
}
"""The messages that are only counted: for each protobuf type, its kind and the fields that it may set."""


def _skill_facts(home: Home, skill: str) -> Facts:
    return {"skill": skill, "policy": home.skills().policy(skill).settings()}


def _cycle_facts(home: Home, plan: Plan) -> Facts:
    policy = conditions.training_policy(home, plan.model).settings()
    return {"skill": plan.model, "policy": policy, "cycle": plan.cycle_id.hex(), "rounds": plan.rounds}
