"""Releasing a skill's patterns."""

import secrets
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
from kp_node.skills.mapping import tools_of
from kp_node.store.releases import trace_texts
from kp_node.store.skills import InstalledSkill
from kp_proto import limits
from kp_proto.patterns import quality
from kp_proto.screening import screen_value
from kp_proto.wire.pool_pb2 import PatternRelease


def release(home: Home, coordinator: Coordinator, name: str, now: datetime) -> int:
    """Draw the noise, charge every conversation counted, and queue the result, even if it is empty."""
    with suppress(StaleError):  # nobody has seen that draw, so it costs nothing
        return _post(home, coordinator, name, now)
    with home.db.transaction():  # so that no conversation that keeps changing can hold back the others
        return _post(home, coordinator, name, now)


def _post(home: Home, coordinator: Coordinator, name: str, now: datetime) -> int:
    message = draw(home, name)
    with home.db.transaction():
        timetable.note_release(home, name, now)
        return outbox.post(home, coordinator, message)


def draw(home: Home, name: str) -> Patterns:
    installed = home.apply_policy().require(name)
    skill, policy = installed.skill, installed.policy
    # The coordinator would refuse these words after the budget had been spent.
    words = sorted(set(tools_of(home.db, name).pattern_names.values()))
    screen_value({"name": name, "domain": installed.domain, "allowed-tools": words})
    eligible = roster_of(home, installed)
    sequences = sequences_of(home, name, eligible)
    drawn = patterns.release(patterns.tally(sequences.values()), policy.epsilon, policy.delta)
    good = [pattern for pattern in drawn if quality(pattern, installed.domain) >= skill.kp.quality_threshold]
    payload = PatternRelease(
        id=secrets.token_bytes(16),
        skill=name,
        domain=installed.domain,
        patterns=good[: limits.MAX_RELEASE_PATTERNS],
        reward_eligible=skill.kp.reward_eligible,
    )
    return Patterns(policy, eligible.among(sequences), payload)


def roster_of(home: Home, installed: InstalledSkill) -> Roster:
    rho = lifetime_rho(installed.policy.epsilon, installed.policy.delta)
    return budget.eligible(home.db, Channel.PATTERN, installed.skill.name, rho)


def sequences_of(home: Home, skill: str, roster: Roster) -> dict[int, ToolSequence]:
    """The sequence of each conversation that has one. The others add nothing, so pay nothing (promise 6)."""
    names, sequences = tools_of(home.db, skill).pattern_names, {}
    for conversation in roster.units:
        with suppress(ValueError):  # silently: one conversation must not change whether the node sends
            sequence = sequence_of(trace_texts(home.db, skill, conversation), names)
            if sequence.stages:
                sequences[conversation] = sequence
    return sequences
