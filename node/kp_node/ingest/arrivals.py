"""Storing units as they arrive, each at the strictest of its own and its skill's settings (promise 2)."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from kp_node.base import quality
from kp_node.base.policy import Policy
from kp_node.home import Home
from kp_node.store import doubts, index, levels, outcomes, unit_rows
from kp_node.store import units as stored_units
from kp_node.store.conversations import Joiner, Links
from kp_node.store.doubts import Doubt
from kp_node.store.privacy_units import TraceKeys
from kp_node.store.skills import Skills
from kp_node.store.unit_rows import UnitRow
from kp_node.store.visibility import audience_of
from kp_proto.clock import timestamp
from kp_proto.levels import Label, PrivacyLevel, Visibility, both
from kp_proto.skill_md import skill_name_of, skill_reference
from kp_proto.units import GENERAL_DOMAIN, ReasoningTrace, Unit


class Result(Enum):
    STORED = "stored"
    DUPLICATE = "duplicate"
    REPLACED = "replaced"
    CONFLICT = "conflict"
    """The id is taken by other content, or by another owner. The stored unit is kept."""


@dataclass(frozen=True)
class _Arrival:
    """A unit with all the work done that needs no lock."""

    unit: Unit
    skill: str | None
    other_skills: set[str]
    own_level: PrivacyLevel | None
    own_visibility: Visibility | None
    links: Links | None
    doubt: Doubt | None
    digest: bytes
    terms: index.SearchTerms

    def policy(self, skills: Skills) -> Policy:
        policy = skills.policy(self.skill)
        if self.own_level is None or self.own_visibility is None:
            return policy
        return policy.within(self.own_level, self.own_visibility)

    def protects_subject(self, skills: Skills) -> bool:
        installed = (skills.installed.get(name) for name in (self.skill, *self.other_skills) if name)
        return any(each and each.protects_subjects for each in installed)


def add(
    home: Home,
    units: Sequence[Unit],
    skill: str | None = None,
    owner: str | None = None,
    *,
    replace: bool = False,
    also: Collection[str] = (),
    doubted: Mapping[str, Doubt] | None = None,
) -> list[Result]:
    """Score, index and store the units in one durable transaction, filed under `skill` if it is given.

    Each trace passed in is left with the score that is stored for it. With `replace`, the same owner's unit
    of that id takes the new content. `also` names other skills that restrict them. The traces whose
    ids are in `doubted` are private, whatever they ask for.
    """
    return store(home, prepare(home, units, skill, also, doubted), owner, replace=replace)


def prepare(
    home: Home,
    units: Sequence[Unit],
    skill: str | None,
    also: Collection[str] = (),
    doubted: Mapping[str, Doubt] | None = None,
) -> list[_Arrival]:
    """The first half of `add`, which holds no lock."""
    skills = home.skills()
    return [_prepare(home, skills, unit, skill, also, (doubted or {}).get(unit.id)) for unit in units]


def store(
    home: Home, arrivals: Sequence[_Arrival], owner: str | None = None, *, replace: bool = False
) -> list[Result]:
    with home.db.transaction():
        skills = home.apply_policy()  # as they are under the lock, so that no tightening is missed
        with index.writing(home.db) as writer:
            batch = _Batch(
                home, skills, writer, owner, replace, timestamp(), Joiner(home.db, home.keys, owner)
            )
            return [batch.store(arrival) for arrival in arrivals]


def _prepare(
    home: Home, skills: Skills, unit: Unit, skill: str | None, also: Collection[str], doubt: Doubt | None
) -> _Arrival:
    metadata = unit.metadata
    if inherits := metadata.x_policy_inherited:
        metadata.x_policy_inherited = None
        metadata.privacy_level, metadata.visibility = PrivacyLevel.AGGREGATED, Visibility.NETWORK
    named = _skill_of(unit)
    others = {name for name in (named, *also) if name is not None} - {skill or named}
    for other in others:  # filed under one skill while naming another: both restrict it
        own, policy = (metadata.privacy_level, metadata.visibility), skills.policy(other)
        metadata.privacy_level, metadata.visibility = both(own, (policy.privacy_level, policy.visibility))
        inherits = False
    if skill is not None and named != skill:
        _file_under(unit, skill, skills)
    skill = skill or named
    if metadata.task_domain == GENERAL_DOMAIN and inherits and skill and skill in skills.installed:
        metadata.task_domain = skills.installed[skill].skill.kp.domain or GENERAL_DOMAIN
    links = None
    if isinstance(unit, ReasoningTrace):
        links, unit.x_budget = Links.of(home.keys, unit), None
        if links.history and links.history.is_ambiguous:
            doubt = Doubt.HISTORY
    return _Arrival(
        unit=unit,
        skill=skill,
        other_skills=others,
        own_level=None if inherits else metadata.privacy_level,
        own_visibility=None if inherits else metadata.visibility,
        links=links,
        doubt=doubt,
        digest=unit.content_digest(),
        terms=index.terms_of(home.encoder, unit),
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


def _complete(stored: Unit, copy: Unit) -> bool:
    """Give a stored trace the subject and call ids that only its second copy has. Returns whether any."""
    if not isinstance(stored, ReasoningTrace) or not isinstance(copy, ReasoningTrace):
        return False
    before = stored.x_subject_id, stored.x_call_ids
    stored.x_subject_id, stored.x_call_ids = before[0] or copy.x_subject_id, before[1] or copy.x_call_ids
    return (stored.x_subject_id, stored.x_call_ids) != before


@dataclass(frozen=True)
class _Batch:
    """One sender's arrivals, under the write lock."""

    home: Home
    skills: Skills
    writer: index.Writer
    sender: str | None
    replaces: bool
    now: str
    joiner: Joiner

    def store(self, arrival: _Arrival) -> Result:
        if row := unit_rows.find(self.home.db, arrival.unit.id):
            result = self._meet_stored(arrival, row)
            self.writer.recent.refresh()
            return result
        self._insert(arrival)
        return Result.STORED

    def _insert(self, arrival: _Arrival) -> None:
        db, unit, policy = self.home.db, arrival.unit, arrival.policy(self.skills)
        audience = audience_of(policy.visibility, self.sender)
        privacy_unit = None
        if isinstance(unit, ReasoningTrace) and arrival.links:
            level, visibility = arrival.own_level, arrival.own_visibility
            label = Label(level, visibility) if level and visibility else None
            by_subject = arrival.protects_subject(self.skills)
            privacy_unit = self.joiner.assign(unit, arrival.links, policy, label, by_subject=by_subject)
            self._score(unit, arrival.links.keys, arrival.terms, audience)
        seq = unit_rows.insert(
            db,
            unit,
            skill=arrival.skill,
            owner=self.sender,
            privacy_unit=privacy_unit,
            policy=policy,
            own_level=arrival.own_level,
            own_visibility=arrival.own_visibility,
            digest=arrival.digest,
            stored_at=self.now,
        )
        self._restrict(seq, arrival.other_skills)
        self._apply_doubts(arrival, seq, arrival.unit)
        self.writer.put(seq, arrival.terms)
        if privacy_unit:
            self.writer.recent.append(seq, arrival.terms.vector, audience)

    def _restrict(self, seq: int, others: set[str]) -> None:
        for name in others & self.skills.installed.keys():
            levels.restrict_by(self.home.db, seq, name, self.skills.policy(name))

    def _apply_doubts(self, arrival: _Arrival, seq: int, stored: Unit) -> None:
        if not isinstance(stored, ReasoningTrace) or not arrival.links:
            return
        has_subject = arrival.links.subject or (stored.x_subject_id or "").strip()
        if arrival.doubt:
            doubts.make_private(self.home.db, seq, arrival.doubt)
        elif not has_subject and arrival.protects_subject(self.skills):
            doubts.make_private(self.home.db, seq, Doubt.SUBJECT)

    def _score(
        self, trace: ReasoningTrace, keys: TraceKeys, terms: index.SearchTerms, audience: str, seq: int = 0
    ) -> None:
        # The operator's exports keep their scores. An agent's claim to one counts for nothing.
        if self.sender is not None or trace.metadata.x_quality is None:
            quality.score(trace, self.writer.recent.novelty(terms.vector, audience, without=seq))
        outcomes.apply_reported(self.home.db, trace, keys, self.sender)

    def _meet_stored(self, arrival: _Arrival, row: UnitRow) -> Result:
        """A second copy never loosens the first, and tightens it if it asks for more privacy."""
        db, unit = self.home.db, arrival.unit
        seq, owner, skill, digest = row.seq, row.owner, row.skill, row.digest
        if self.sender is not None and self.sender != owner:
            return Result.CONFLICT
        if arrival.own_level and arrival.own_visibility:
            levels.tighten_own(db, seq, arrival.own_level, arrival.own_visibility)
        if arrival.skill is not None:
            levels.tighten_unit(db, seq, arrival.policy(self.skills))
        second = arrival.skill if skill in self.skills.installed and arrival.skill != skill else None
        self._restrict(seq, arrival.other_skills | ({second} if second else set()))
        stored = stored_units.load(db, seq)
        self._apply_doubts(arrival, seq, stored)
        # `digest` is of the unit as it was sent, and an export also has the outcome that was reported since.
        same = arrival.digest == digest or arrival.digest == stored.content_digest()
        if not same and not (self.replaces and self.sender == owner):
            return Result.CONFLICT
        if refiled := skill not in self.skills.installed and arrival.skill in self.skills.installed:
            # It was loaded without its skill, and stays private until the operator asks otherwise.
            unit_rows.set_skill(db, seq, arrival.skill)
            skill = arrival.skill
        elif not same and arrival.skill != skill:
            # It stays under its first skill, and no later loosening of that one undoes the other's limits.
            policy = arrival.policy(self.skills)
            levels.tighten_own(db, seq, policy.privacy_level, policy.visibility)
        if not same:
            self._replace(arrival, row, stored, skill)
            return Result.REPLACED
        if refiled and skill:
            _file_under(stored, skill, self.skills)
            stored.metadata.task_domain = unit.metadata.task_domain
            if isinstance(stored, ReasoningTrace):
                quality.rescore(stored)
        if _complete(stored, unit) or refiled:
            stored_units.rewrite(db, seq, stored)
            self._join(arrival, row, stored, skill)
        unit.metadata.quality_score = stored.metadata.quality_score
        unit.metadata.x_quality = stored.metadata.x_quality
        return Result.DUPLICATE

    def _join(self, arrival: _Arrival, row: UnitRow, unit: Unit, skill: str | None) -> None:
        if isinstance(unit, ReasoningTrace) and row.privacy_unit:
            links, by_subject = Links.of(self.home.keys, unit), arrival.protects_subject(self.skills)
            self.joiner.extend(row.privacy_unit, links, self.skills.policy(skill), by_subject=by_subject)

    def _replace(self, arrival: _Arrival, row: UnitRow, stored: Unit, skill: str | None) -> None:
        db, unit, seq = self.home.db, arrival.unit, row.seq
        if skill is not None and arrival.skill != skill:
            _file_under(unit, skill, self.skills)
            unit.metadata.task_domain = stored.metadata.task_domain
        if isinstance(unit, ReasoningTrace) and isinstance(stored, ReasoningTrace):
            unit.x_conversation_id = unit.x_conversation_id or stored.x_conversation_id
            unit.x_subject_id = unit.x_subject_id or stored.x_subject_id
            self._join(arrival, row, unit, skill)
            keys = TraceKeys.of(self.home.keys, unit)
            self.writer.recent.refresh()
            tightened = unit_rows.find(db, unit.id) or row
            self._score(unit, keys, arrival.terms, tightened.audience, seq)
            self.writer.recent.update(seq, arrival.terms.vector)
        unit_rows.set_digest(db, seq, arrival.digest, stored_units.log_id_of(unit))
        stored_units.rewrite(db, seq, unit)
        self.writer.put(seq, arrival.terms)
