"""Sending to the pool, on the operator's word or at a scheduled slot."""

import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from kp_node.boundary import outbox, pacing
from kp_node.boundary.conditions import verify_open
from kp_node.boundary.messages import Authored, Vote, Withdrawal
from kp_node.boundary.outbox import Delivery
from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.sharing import releases, timetable
from kp_node.sharing.catching_up import connected
from kp_node.sharing.review import kind_of
from kp_node.store import approvals
from kp_proto.errors import ForbiddenError, SanitizationError
from kp_proto.wire import pool_pb2


@dataclass
class Publication:
    posted: list[int] = field(default_factory=list)
    """Numbers in the ledger."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The skills that released nothing, and why."""
    delivery: Delivery = field(default_factory=Delivery)


def publish(home: Home, only: str | None = None, *, slot: datetime | None = None) -> Publication:
    """Release each aggregated skill's patterns, and send what is approved.

    At a scheduled `slot`, a skill releases only if it has waited long enough. That never depends on traces.
    """
    skills, result = home.skills(), Publication()
    if only is not None and not skills.require(only).policy.sends_patterns:
        raise ForbiddenError(f"{only!r} is not aggregated with visibility network: see `kp-node skills list`")
    names = [name for name in skills.installed if skills.policy(name).sends_patterns and only in (None, name)]
    with connected(home) as coordinator:
        verify_open(home)
        began_at = time.monotonic()
        for name in names:
            if slot and not timetable.is_due(home, name, slot):
                result.skipped[name] = "it is too soon after the last release to be worth the budget"
                continue
            try:
                result.posted.append(releases.release(home, coordinator, name, slot or datetime.now(UTC)))
            except (SanitizationError, ForbiddenError) as error:
                result.skipped[name] = str(error)
        if result.posted:
            pacing.wait_until(pacing.release_due(began_at))
        result.posted += _post_approved(home, coordinator, names)
        result.delivery = outbox.deliver(home, coordinator)
    return result


def withdraw(home: Home, entry_id: str) -> Delivery:
    """Take this organisation's part in an entry out of the pool, and so out of every mirror."""
    with connected(home) as coordinator:
        with home.db.transaction():
            outbox.post(home, coordinator, Withdrawal(pool_pb2.Withdrawal(entry_id=entry_id)))
            approvals.revoke(home.db, entry_id)
        return outbox.deliver(home, coordinator)


def vote(home: Home, entry_id: str, valid: bool) -> Delivery:
    with connected(home) as coordinator:
        outbox.post(home, coordinator, Vote(pool_pb2.Ballot(entry_id=entry_id, valid=valid)))
        return outbox.deliver(home, coordinator)


def _post_approved(home: Home, coordinator: Coordinator, names: list[str]) -> list[int]:
    posted = []
    with home.db.transaction():
        skills = home.apply_policy()
        for approval in approvals.unsent(home.db):
            if approval.skill in names:
                contribution = pool_pb2.Contribution(
                    id=secrets.token_bytes(16),
                    kind=kind_of(approval.unit),
                    content=approval.content,
                    reward_eligible=skills.installed[approval.skill].skill.kp.reward_eligible,
                )
                posted.append(outbox.post(home, coordinator, Authored(contribution)))
                approvals.mark_sent(home.db, approval, posted[-1])
    return posted
