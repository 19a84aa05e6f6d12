"""The conditions on which each kind of message may leave. The gate checks them under the write lock."""

from kp_node.base.policy import Policy
from kp_node.boundary import anchor, hosting, pause
from kp_node.boundary.accounting import RoundCost
from kp_node.boundary.hosting import Parcel
from kp_node.home import Home
from kp_node.skills.mapping import tools_of
from kp_node.store import approvals, peers
from kp_proto.errors import ForbiddenError
from kp_proto.pool_text import ENTRY_ID
from kp_proto.wire.cycle_pb2 import Plan, Round
from kp_proto.wire.pool_pb2 import Contribution, PatternRelease


class ConsentError(ForbiddenError):
    """The document may leave once the operator gives `consent`."""

    code = "CONSENT_NEEDED"

    def __init__(self, message: str, consent: str) -> None:
        super().__init__(message)
        self.consent = consent


def verify_open(home: Home) -> None:
    """Raise StoppedError if nothing at all may leave."""
    pause.verify(home)
    anchor.verify(home)


def verify_document(home: Home, parcel: Parcel, skill: str | None, consent: str | None) -> None:
    """A model outside the organisation needs a skill that shares text, and consent to the exact bytes."""
    if hosting.is_on_premises(home, parcel):
        return
    if not home.skills().policy(skill).sends_patterns:
        raise ForbiddenError(
            f"{parcel.model} at {parcel.base_url} is not on premises (see llm.on_premises in node.toml), so "
            "--skill must name a skill that is aggregated with visibility network"
        )
    if not hosting.is_protected(parcel):
        raise ForbiddenError(f"{parcel.base_url} is not on premises, so it needs https")
    if consent != parcel.digest:
        given = "no consent was given" if consent is None else "the consent is for something else"
        raise ConsentError(
            f"{given}: the whole document, unscrubbed, would go to {parcel.model} at {parcel.url} "
            f"({sum(map(len, parcel.requests)):,} bytes; requests: {len(parcel.requests)})",
            parcel.digest,
        )


def training_policy(home: Home, skill: str) -> Policy:
    policy = home.skills().policy(skill)
    if not policy.sends_gradients:
        raise ForbiddenError(f"this node has no federated skill named {skill!r}")
    return policy


def cost_of(home: Home, plan: Plan, round_: Round, size: int) -> RoundCost:
    """The cost of a round under the node's present settings."""
    trusted = peers.count_trusted(home.db, (member.identity for member in round_.cohort))
    colluders = home.config.federation.tolerated_colluders
    return RoundCost.of(
        training_policy(home, plan.model), plan.rounds, size, trusted=trusted, colluders=colluders
    )


def verified_release(home: Home, release: PatternRelease) -> Policy:
    """The skill shares patterns, and every word of the release is one that was declared."""
    installed = home.skills().installed.get(release.skill)
    if installed is None or not installed.policy.sends_patterns:
        raise ForbiddenError(f"{release.skill!r} is not an aggregated skill with visibility network")
    tools = {tool for pattern in release.patterns for stage in pattern.stages for tool in stage.tools}
    declared = set(tools_of(home.db, release.skill).pattern_names.values())
    if release.domain != installed.domain or not tools <= declared:
        raise ForbiddenError(f"the release holds a word that is not declared for {release.skill!r}")
    return installed.policy


def verified_approval(home: Home, contribution: Contribution) -> approvals.Approval:
    approval = approvals.of_content(home.db, contribution.content)
    if approval is None or not home.skills().policy(approval.skill).sends_patterns:
        raise ForbiddenError(
            "the operator has not approved this text, or it has changed or been tightened since"
        )
    return approval


def verified_entry_id(entry_id: str) -> str:
    if not ENTRY_ID.fullmatch(entry_id):
        raise ForbiddenError(f"{entry_id!r} is not the id of a pool entry: see `kp-node pool`")
    return entry_id
