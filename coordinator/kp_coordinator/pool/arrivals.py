"""What members send, checked, screened and stripped of whatever could name the sender. No I/O."""

import json
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel
from pydantic_core import from_json

from kp_coordinator.pool.merge import Part
from kp_proto.clock import timestamp
from kp_proto.errors import Issue, ValidationError
from kp_proto.identity import digest
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.limits import (
    MAX_CONTRIBUTION_BYTES,
    MAX_NAME_LENGTH,
    MAX_PATTERN_CALLS,
    MAX_PATTERN_MS,
    MAX_RELEASE_PATTERNS,
)
from kp_proto.names import NAME_RULE, is_name
from kp_proto.patterns import contribution_id, pattern_id, summary
from kp_proto.pool_text import ENTRY_ID
from kp_proto.screening import screen_text, screen_value
from kp_proto.skill_md import parse_skill
from kp_proto.units import ExpertSOP, ReasoningTrace, ToolCallPattern, parse_unit
from kp_proto.wire import pool_pb2 as wire

Origin = Literal["release", "unit", "skill"]

_MESSAGE_ID_BYTES = 16


@dataclass(frozen=True)
class Arrival:
    """One member's part in one entry. The pool's tables say what the fields mean."""

    id: str
    origin: Origin
    subject: bytes
    name: str
    source: bytes
    part: Part = Part()  # noqa: RUF009 (immutable)


def today() -> str:
    return _start_of_day(timestamp())


def check_entry_id(entry_id: str, field: str = "entry_id") -> None:
    _require(ENTRY_ID.fullmatch(entry_id), field, "should be its type's prefix and 32 lower-case hex digits")


def of_release(release: wire.PatternRelease) -> list[Arrival]:
    """In order of id, since the sender's order would show in the mirror."""
    _check_message_id(release.id)
    count = len(release.patterns)
    _require(count <= MAX_RELEASE_PATTERNS, "patterns", f"a release has at most {MAX_RELEASE_PATTERNS}")
    for field, name in (("skill", release.skill), ("domain", release.domain)):
        _check_name(name, field)
    arrivals = []
    tools: set[str] = set()
    for index, pattern in enumerate(release.patterns):
        _check_pattern(pattern, f"patterns.{index}", tools)
        # Copied field by field, which leaves behind any that we do not know.
        stages = [wire.Stage(tools=stage.tools, recovery=stage.recovery) for stage in pattern.stages]
        id_, name = pattern_id(release.skill, stages), summary(stages)
        screen_text(name, f"patterns.{index}.stages")  # harmless names can add up to a sentence
        source = wire.PatternRelease(skill=release.skill, patterns=[wire.Pattern(stages=stages)])
        subject, part = digest("released pattern", id_.encode()), Part.of(release.domain, pattern)
        arrivals.append(Arrival(id_, "release", subject, name, source.SerializeToString(), part))
    return sorted(arrivals, key=lambda arrival: arrival.id)


def of_contribution(contribution: wire.Contribution) -> Arrival:
    _check_message_id(contribution.id)
    size = len(contribution.content.encode())
    _require(size <= MAX_CONTRIBUTION_BYTES, "content", f"should be at most {MAX_CONTRIBUTION_BYTES} bytes")
    _require(contribution.kind in (wire.KIND_UNIT, wire.KIND_SKILL), "kind", "should be a unit or a skill")
    return (_skill if contribution.kind == wire.KIND_SKILL else _unit)(contribution.content)


def _skill(text: str) -> Arrival:
    screen_text(text, "content")
    skill = parse_skill(text)
    screen_value({"name": skill.name, "description": skill.description})  # YAML's escapes are now undone
    subject = digest("shared skill", *map(str.encode, text.split()))
    return Arrival(contribution_id(wire.KIND_SKILL, text), "skill", subject, skill.name, text.encode())


def _unit(text: str) -> Arrival:
    try:
        unit = parse_unit(from_json(text, allow_inf_nan=False))
    except ValueError as error:
        raise ValidationError.of(Issue("content", f"is not JSON: {error}")) from None
    if isinstance(unit, ReasoningTrace):
        raise ValidationError.of(Issue("@type", "the pool never takes a trace"))
    check_entry_id(unit.id, "id")
    policy = unit.metadata.privacy_level, unit.metadata.visibility
    shared = policy == (PrivacyLevel.AGGREGATED, Visibility.NETWORK)
    _require(shared, "metadata", "only a unit that is `aggregated`, with visibility `network`, may be shared")
    _anonymise(unit)
    fields = unit.model_dump(mode="json", exclude_none=True)
    screen_value(fields)
    said = {key: value for key, value in fields.items() if key not in ("id", "metadata", "performance")}
    subject = digest("shared unit", json.dumps(said, sort_keys=True).encode())
    return Arrival(unit.id, "unit", subject, unit.name, unit.to_json().encode())


def _anonymise(unit: ToolCallPattern | ExpertSOP) -> None:
    _drop_extensions(unit)
    metadata = unit.metadata
    metadata.agent_id = metadata.framework = metadata.validated_by = None
    metadata.created_at = min(_start_of_day(metadata.created_at), today())
    if isinstance(unit, ExpertSOP):
        unit.source.expert_id, unit.source.credentials, unit.validation = "anonymous", [], None


def _drop_extensions(value: object) -> None:
    """Keys that an author chose, such as those of an `input_template`, are text and not extensions."""
    if isinstance(value, BaseModel):
        (value.model_extra or {}).clear()
        for name, field in list(value):
            if name.startswith("x_"):
                setattr(value, name, None)
            else:
                _drop_extensions(field)
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _drop_extensions(item)


def _check_pattern(pattern: wire.Pattern, path: str, checked_tools: set[str]) -> None:
    stages = pattern.stages
    _require(
        0 < len(stages) <= MAX_PATTERN_CALLS
        and all(stage.tools for stage in stages)
        and sum(len(stage.tools) for stage in stages) <= MAX_PATTERN_CALLS,
        f"{path}.stages",
        f"should hold 1 to {MAX_PATTERN_CALLS} calls, and no empty stage",
    )
    for tool in {tool for stage in stages for tool in stage.tools} - checked_tools:
        _check_name(tool, f"{path}.stages.tools")
        checked_tools.add(tool)
    _require(pattern.uses > 0, f"{path}.uses", "should be at least 1")
    _require(0 <= pattern.success_rate <= 1, f"{path}.success_rate", "should be from 0 to 1")
    _require(
        0 <= pattern.average_ms <= MAX_PATTERN_MS,
        f"{path}.average_ms",
        f"should be from 0 to {MAX_PATTERN_MS}",
    )


def _check_name(name: str, field: str) -> None:
    screen_text(name[: MAX_NAME_LENGTH + 1], field)
    _require(is_name(name), field, f"should be {NAME_RULE}")


def _check_message_id(message_id: bytes) -> None:
    _require(len(message_id) == _MESSAGE_ID_BYTES, "id", f"should be {_MESSAGE_ID_BYTES} random bytes")


def _require(holds: object, field: str, message: str) -> None:
    if not holds:
        raise ValidationError.of(Issue(field, message))


def _start_of_day(moment: str) -> str:
    return f"{moment[:10]}T00:00:00.000Z"
