"""Storing units as they arrive, each at the strictest of its own and its skill's settings (promise 2)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from kp_node.home import Home
from kp_node.policy.rules import Policy
from kp_node.policy.skills import Skills
from kp_node.store import levels
from kp_proto.clock import timestamp
from kp_proto.levels import PrivacyLevel, Visibility, strictest
from kp_proto.skill_md import skill_name_of, skill_reference
from kp_proto.units import GENERAL_DOMAIN, ReasoningTrace, Unit
from kp_runtime.database import Database


class Result(Enum):
    STORED = "stored"
    DUPLICATE = "duplicate"
    CONFLICT = "conflict"
    """The id is taken by other content, or by another owner. The stored unit is kept."""


@dataclass(frozen=True)
class _Arrival:
    """A unit with all the work done that needs no lock."""

    id: str
    type: str
    skill: str | None
    own_level: PrivacyLevel | None
    own_visibility: Visibility | None
    privacy_key: bytes | None
    digest: bytes
    json: str

    def policy(self, skills: Skills) -> Policy:
        policy = skills.policy(self.skill)
        if self.own_level is None or self.own_visibility is None:
            return policy
        return replace(
            policy,
            privacy_level=strictest(policy.privacy_level, self.own_level),
            visibility=strictest(policy.visibility, self.own_visibility),
        )


def add(
    home: Home, units: Sequence[Unit], skill: str | None = None, owner: str | None = None
) -> list[Result]:
    """Store the units in one durable transaction, filing them under `skill` if it is given."""
    skills = home.skills()
    arrivals = [_prepare(home, skills, unit, skill) for unit in units]
    with home.db.transaction():
        skills = home.skills()  # as they are under the lock, so that no tightening is missed
        now = timestamp()
        return [_store(home.db, skills, arrival, owner, now) for arrival in arrivals]


def _prepare(home: Home, skills: Skills, unit: Unit, skill: str | None) -> _Arrival:
    metadata = unit.metadata
    if inherits := metadata.x_policy_inherited:
        metadata.x_policy_inherited = None
        metadata.privacy_level, metadata.visibility = PrivacyLevel.AGGREGATED, Visibility.NETWORK
    named = _skill_of(unit)
    if skill is not None and named not in (None, skill):
        # Filed under one skill while naming another: both restrict it.
        metadata.privacy_level = strictest(metadata.privacy_level, skills.policy(named).privacy_level)
        metadata.visibility = strictest(metadata.visibility, skills.policy(named).visibility)
        inherits = False
    if skill is not None and named != skill:
        _file_under(unit, skill, skills)
    skill = skill or named
    if metadata.task_domain == GENERAL_DOMAIN and inherits and skill and skill in skills.installed:
        metadata.task_domain = skills.installed[skill].skill.kp.domain or GENERAL_DOMAIN
    return _Arrival(
        id=unit.id,
        type=unit.type,
        skill=skill,
        own_level=None if inherits else metadata.privacy_level,
        own_visibility=None if inherits else metadata.visibility,
        privacy_key=_privacy_key(home, unit),
        digest=unit.content_digest(),
        json=unit.to_json(),
    )


def _skill_of(unit: Unit) -> str | None:
    if isinstance(unit, ReasoningTrace):
        return skill_name_of(unit.source_skill) if unit.source_skill else None
    return unit.x_skill


def _file_under(unit: Unit, skill: str, skills: Skills) -> None:
    if isinstance(unit, ReasoningTrace):
        installed = skills.installed.get(skill)
        unit.source_skill = skill_reference(skill, installed.skill.version if installed else None)
    else:
        unit.x_skill = skill


def _privacy_key(home: Home, unit: Unit) -> bytes | None:
    if not isinstance(unit, ReasoningTrace):
        return None
    if unit.x_conversation_id:
        return home.keys.privacy_unit_key("conversation", unit.x_conversation_id)
    return home.keys.privacy_unit_key("trace", unit.id)


def _store(db: Database, skills: Skills, arrival: _Arrival, owner: str | None, now: str) -> Result:
    if seq := db.value("SELECT seq FROM units WHERE id = ?", (arrival.id,)):
        return _meet_stored(db, skills, arrival, owner, seq)
    policy = arrival.policy(skills)
    privacy_unit = arrival.privacy_key and db.value(
        """INSERT INTO privacy_units (key, epsilon, delta) VALUES (?1, ?2, ?3)
           ON CONFLICT DO UPDATE SET epsilon = min(epsilon, ?2), delta = min(delta, ?3)
           RETURNING id""",
        (arrival.privacy_key, policy.epsilon, policy.delta),
    )
    seq = db.execute(
        """INSERT INTO units (id, type, skill, owner, privacy_unit, privacy_level, visibility,
                              own_privacy_level, own_visibility, digest, stored_at)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (
            *(arrival.id, arrival.type, arrival.skill, owner, privacy_unit),
            *(policy.privacy_level, policy.visibility, arrival.own_level, arrival.own_visibility),
            *(arrival.digest, now),
        ),
    ).lastrowid
    db.execute("INSERT INTO bodies VALUES (?, ?)", (seq, arrival.json))
    return Result.STORED


def _meet_stored(db: Database, skills: Skills, arrival: _Arrival, sender: str | None, seq: int) -> Result:
    """A second copy never loosens the first, and tightens it if it asks for more privacy."""
    [(owner, skill, digest)] = db.execute("SELECT owner, skill, digest FROM units WHERE seq = ?", (seq,))
    if sender is not None and sender != owner:
        return Result.CONFLICT
    if arrival.own_level and arrival.own_visibility:
        levels.tighten_own(db, seq, arrival.own_level, arrival.own_visibility)
    if arrival.skill is not None:
        levels.tighten_unit(db, seq, arrival.policy(skills))
    if digest != arrival.digest:
        return Result.CONFLICT
    if skill not in skills.installed and arrival.skill in skills.installed:
        # It was loaded without its skill, and stays private until the operator asks otherwise.
        db.execute("UPDATE units SET skill = ? WHERE seq = ?", (arrival.skill, seq))
        db.execute("UPDATE bodies SET json = ? WHERE seq = ?", (arrival.json, seq))
    return Result.DUPLICATE
