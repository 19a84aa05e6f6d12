"""The conditions on which each kind of message may leave. The gate checks them under the write lock."""

from datetime import UTC, datetime

from kp_node.base.policy import Policy
from kp_node.boundary import anchor, hosting, pause
from kp_node.boundary.accounting import RoundCost, noise_sources
from kp_node.boundary.hosting import Parcel
from kp_node.home import Home
from kp_node.learning.recipe import Recipe
from kp_node.skills.mapping import tools_of
from kp_node.store import approvals, peers
from kp_proto.errors import ForbiddenError
from kp_proto.pool_text import ENTRY_ID
from kp_proto.wire import cycle_pb2
from kp_proto.wire.cycle_pb2 import Plan, Round
from kp_proto.wire.pool_pb2 import Contribution, PatternRelease

_DECLARING = "see llm.on_premises in node.toml"


class ConsentError(ForbiddenError):
    """The document may leave once the operator gives `consent`."""

    code = "CONSENT_NEEDED"

    def __init__(self, message: str, consent: str) -> None:
        super().__init__(message)
        self.consent = consent


class RefusedError(ForbiddenError):
    """The coordinator is sent `reason`. The message stays in the node's log."""

    def __init__(self, reason: cycle_pb2.Refusal, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def verify_open(home: Home) -> None:
    """Raise StoppedError if nothing at all may leave."""
    pause.verify(home)
    anchor.verify(home)


def verify_document(home: Home, parcel: Parcel, skill: str | None, consent: str | None) -> None:
    """A model outside the organisation needs a skill that shares text, and consent to the exact bytes."""
    if hosting.is_on_premises(home, parcel):
        return
    if not home.skills().policy(skill).sends_patterns:
        why = f"Ollama relays it to {parcel.remote_host}" if parcel.remote_host else _DECLARING
        raise ForbiddenError(
            f"{parcel.model} at {parcel.base_url} is not on premises ({why}), so "
            "--skill must name a skill that is aggregated with visibility network"
        )
    if not hosting.is_protected(parcel):
        raise ForbiddenError(f"{parcel.base_url} is not on premises, so it needs https")
    if consent != parcel.digest:
        onward = f" and on to {parcel.remote_host}" if parcel.remote_host else ""
        given = "no consent was given" if consent is None else "the consent is for something else"
        raise ConsentError(
            f"{given}: the whole document, unscrubbed, would go to {parcel.model} at {parcel.url}{onward} "
            f"({sum(map(len, parcel.requests)):,} bytes; requests: {len(parcel.requests)})",
            parcel.digest,
        )


def training_policy(home: Home, skill: str) -> Policy:
    policy = home.skills().policy(skill)
    if not policy.sends_gradients:
        raise ForbiddenError(f"this node has no federated skill named {skill!r}")
    return policy


def verify_offer(home: Home, plan: Plan, recipe: Recipe) -> None:
    """Raise unless the node may join this cycle. Declining now spares the other members a void round."""
    training_policy(home, plan.model)
    if not home.config.federation.trains_at(datetime.now(UTC)):
        raise RefusedError(cycle_pb2.REFUSAL_HOURS, "it is outside federation.hours")
    verify_recipe(home, plan, recipe)
    if problem := pinning_problem(home, peers.count_pinned(home.db)):
        raise RefusedError(cycle_pb2.REFUSAL_PEERS, problem)


def verify_recipe(home: Home, plan: Plan, recipe: Recipe) -> None:
    """The plan is for a model that the node has accepted, so a coordinator cannot ask about any tool."""
    if recipe != Recipe.of(home, plan.model):
        problem: str | None = "the skill's tools, mapping or excluded words changed during the cycle"
    elif (problem := recipe.tools.problem) is None and tuple(plan.tools) != recipe.tools.model_names:
        problem = "the plan names other tools than the model's definition"
    if problem:
        raise RefusedError(cycle_pb2.REFUSAL_MODEL, problem)


def count_offer(home: Home, skill: str) -> None:
    """An offer costs no budget, so only this bounds how often a coordinator can time the node."""
    taken = home.db.value(
        """INSERT INTO offers VALUES (?, date('now'), 1) ON CONFLICT
           DO UPDATE SET taken = iif(day = excluded.day, taken + 1, 1), day = excluded.day RETURNING taken""",
        (skill,),
    )
    if taken > (most := home.config.federation.offers_per_day):
        message = f"the node has taken {most} offers for {skill!r} today: see federation.offers_per_day"
        raise RefusedError(cycle_pb2.REFUSAL_LIMIT, message)


def pinning_problem(home: Home, pinned: int) -> str | None:
    """Why the node would refuse a round with this many pinned organisations in it, with the remedy."""
    settings = home.config.federation
    if settings.allow_unpinned_rounds or noise_sources(pinned, settings.tolerated_colluders) > 1:
        return None
    return (
        f"a round needs {settings.tolerated_colluders + 1} pinned organisations besides this one and has "
        f"{pinned}, so the coordinator could read this node's update alone: compare the fingerprint in "
        "`kp-node peers` with the other members, then run `kp-node trust --roster FINGERPRINT`"
    )


def cost_of(home: Home, plan: Plan, round_: Round, size: int) -> RoundCost:
    """The cost of a round under the node's present settings. Raises if they forbid the round."""
    policy = training_policy(home, plan.model)
    trusted = peers.count_trusted(home.db, (member.identity for member in round_.cohort))
    if problem := pinning_problem(home, trusted):
        raise RefusedError(cycle_pb2.REFUSAL_PEERS, problem)
    colluders = home.config.federation.tolerated_colluders
    cost = RoundCost.of(policy, plan.rounds, size, trusted=trusted, colluders=colluders)
    if cost.clip <= 0:
        raise ForbiddenError("the skill's ε is now too small for this plan")
    return cost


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
