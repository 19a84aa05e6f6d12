"""Releasing a skill's patterns."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from kp_node.boundary import budget, outbox
from kp_node.boundary.accounting import lifetime_rho
from kp_node.boundary.budget import Channel, Roster, StaleError
from kp_node.boundary.messages import Patterns
from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.learning import patterns
from kp_node.learning.sequences import ToolSequence, sequence_of
from kp_node.sharing import timetable
from kp_node.store.skills import InstalledSkill
from kp_proto import limits
from kp_proto.patterns import quality
from kp_proto.screening import screen_value
from kp_proto.wire.pool_pb2 import PatternRelease


def release(home: Home, coordinator: Coordinator, name: str, now: datetime) -> int:
    """Draw the noise, charge every unit that was counted, and queue the result, even if it is empty."""
    with suppress(StaleError):  # nobody has seen that draw, so it costs nothing
        return _post(home, coordinator, name, now)
    with home.db.transaction():  # so that no unit that keeps changing can hold back the others
        return _post(home, coordinator, name, now)


def _post(home: Home, coordinator: Coordinator, name: str, now: datetime) -> int:
    installed = home.apply_policy().require(name)
    roster = roster_of(home, installed)
    skill, policy = installed.skill, installed.policy
    # The coordinator would refuse these words after the budget had been spent.
    screen_value({"name": skill.name, "domain": installed.domain, "allowed-tools": list(skill.tool_names)})
    drawn = patterns.release(
        patterns.tally(sequences_of(home, installed, roster)), policy.epsilon, policy.delta
    )
    good = [pattern for pattern in drawn if quality(pattern, installed.domain) >= skill.kp.quality_threshold]
    payload = PatternRelease(
        id=secrets.token_bytes(16),
        skill=skill.name,
        domain=installed.domain,
        patterns=good[: limits.MAX_RELEASE_PATTERNS],
        reward_eligible=skill.kp.reward_eligible,
    )
    with home.db.transaction():
        timetable.note_release(home, skill.name, now)
        return outbox.post(home, coordinator, Patterns(policy, roster, payload))


def roster_of(home: Home, installed: InstalledSkill) -> Roster:
    rho = lifetime_rho(installed.policy.epsilon, installed.policy.delta)
    return budget.eligible(home.db, Channel.PATTERN, installed.skill.name, rho)


def sequences_of(home: Home, installed: InstalledSkill, roster: Roster) -> Iterator[ToolSequence]:
    allowed = frozenset(installed.skill.tool_names)
    for privacy_unit in roster.units:
        traces = home.db.execute(
            """SELECT json FROM units INDEXED BY units_by_privacy_unit JOIN bodies USING (seq)
               WHERE privacy_unit = ? AND skill = ? ORDER BY seq""",
            (privacy_unit, installed.skill.name),
        ).fetchall()
        with suppress(ValueError):  # silently: one unit must not change whether the node sends
            yield sequence_of((text for (text,) in traces), allowed)
