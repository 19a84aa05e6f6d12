"""What each skill can still bring to a cycle or a release."""

from typing import NamedTuple

from kp_node.base.policy import Policy
from kp_node.boundary.accounting import lifetime_rho
from kp_node.boundary.budget import Channel
from kp_runtime.database import Database

_REMAINDER = 10_000  # dividing a budget among rounds leaves less than this part of it, which buys nothing


class Remaining(NamedTuple):
    """Counts of conversations that the gate would let take part."""

    untouched: int
    partly_spent: int


def remaining(db: Database, skill: str, policy: Policy) -> Remaining:
    if not (policy.sends_gradients or policy.sends_patterns):
        return Remaining(0, 0)
    channel = Channel.GRADIENT if policy.sends_gradients else Channel.PATTERN
    db.sql.register_function(lifetime_rho, deterministic=True)
    [counts] = db.execute(
        f"""SELECT count(*) FILTER (WHERE spent = 0), count(*) FILTER (WHERE spent > 0) FROM privacy_units
            WHERE merged_into IS NULL AND {channel.value}""",
        {"skill": skill, "rho": max(1, lifetime_rho(policy.epsilon, policy.delta) // _REMAINDER)},
    ).fetchall()
    return Remaining(*counts)
