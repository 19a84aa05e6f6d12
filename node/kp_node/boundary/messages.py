"""The closed list of what a node can send. The gate takes nothing else.

Only `Gradient` and `Patterns` depend on traces, and only `Authored` and `Document` hold free text.
"""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property

from kp_node.base.policy import Policy
from kp_node.boundary.accounting import Terms
from kp_node.boundary.budget import Roster
from kp_proto.identity import PROTOCOL
from kp_proto.wire import pool_pb2
from kp_proto.wire.cycle_pb2 import REFUSAL_VERSION, MaskedUpdate, Plan, Reply, Round, SignedKey
from kp_proto.wire.cycle_pb2 import Refusal as Reason
from kp_proto.wire.membership_pb2 import EnrolRequest


@dataclass(frozen=True)
class Enrolment:
    """The node's public keys."""

    payload: EnrolRequest


@dataclass(frozen=True)
class Rotation:
    """The public keys that replace an identity's."""

    previous_identity: bytes
    payload: EnrolRequest


@dataclass(frozen=True)
class CycleKey:
    """A fresh public key, which says that the node will take part in a cycle."""

    plan: Plan
    key: SignedKey

    @property
    def payload(self) -> Reply:
        return Reply(key=self.key)


@dataclass(frozen=True)
class Gradient:
    """A clipped, noised and masked sum over the roster's units."""

    plan: Plan
    round: Round
    terms: Terms
    roster: Roster
    update: MaskedUpdate

    @property
    def payload(self) -> Reply:
        return Reply(update=self.update)


@dataclass(frozen=True)
class Refusal:
    """A fixed code."""

    reason: Reason

    @property
    def payload(self) -> Reply:
        return Reply(refusal=self.reason, protocol=PROTOCOL if self.reason == REFUSAL_VERSION else 0)


@dataclass(frozen=True)
class Patterns:
    """Noised counts of the tool sequences of the roster's units, in words from the skill."""

    policy: Policy
    roster: Roster
    payload: pool_pb2.PatternRelease


@dataclass(frozen=True)
class Authored:
    """A scrubbed pattern, procedure or SKILL.md, whose exact text the operator approved."""

    payload: pool_pb2.Contribution


@dataclass(frozen=True)
class Withdrawal:
    """The id of a pool entry, from the operator."""

    payload: pool_pb2.Withdrawal


@dataclass(frozen=True)
class Vote:
    """The id of a pool entry and the operator's yes or no."""

    payload: pool_pb2.Ballot


@dataclass(frozen=True)
class Parcel:
    """Every request that one document makes for a language model, fixed before the first is sent."""

    base_url: str
    path: str
    provider: str
    model: str
    requests: tuple[bytes, ...] = field(repr=False)

    @property
    def url(self) -> str:
        return self.base_url + self.path

    @cached_property
    def digest(self) -> str:
        """What the operator consents to: these bytes, this endpoint and this model."""
        hashes = [hashlib.sha256(request).hexdigest() for request in self.requests]
        return hashlib.sha256(json.dumps([self.url, self.model, hashes]).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Document:
    """One request of a parcel, with the skill that the operator named and the consent that they gave."""

    parcel: Parcel
    part: int
    skill: str | None
    consent: str | None

    @property
    def payload(self) -> bytes:
        return self.parcel.requests[self.part]


CycleReply = CycleKey | Gradient | Refusal
PoolMessage = Patterns | Authored | Withdrawal | Vote
Listed = Enrolment | Rotation | CycleReply | PoolMessage | Document
"""The messages that get a ledger entry."""

POLLS = {
    "flwr.proto.ActivateNodeRequest": ("connect", {"public_key", "heartbeat_interval"}),
    "flwr.proto.DeactivateNodeRequest": ("disconnect", {"node_id"}),
    "flwr.proto.SendNodeHeartbeatRequest": ("heartbeat", {"node", "heartbeat_interval"}),
    "flwr.proto.PullMessagesRequest": ("poll", {"node"}),
    "kp.v1.SyncRequest": ("sync", {"revision"}),
    "kp.v1.FetchModelRequest": ("fetch", {"name"}),
    "kp.v1.RenewRequest": ("renewal", set()),
    "kp.v1.CosignRequest": ("checkpoint", {"note", "proof"}),
    "kp.v1.TestifyRequest": ("receipts", {"after"}),
    "kp.v1.MirrorRequest": ("mirror", {"epoch", "cursor"}),
}
"""The messages that are only counted: for each protobuf type, its kind and the fields that it may set."""
