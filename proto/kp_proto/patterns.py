"""A released tool sequence as a ToolCallPattern. Its id, name and description come from its values alone."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from kp_proto.identity import digest
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.quality import pattern_score
from kp_proto.units import ToolCallPattern, load_unit
from kp_proto.wire.pool_pb2 import KIND_SKILL, Kind, Pattern, Stage

UNKNOWN_SUCCESS_RATE = 0.8
RECOVERY_CONDITION = "the previous step failed"


def pattern_id(skill: str, stages: Iterable[Stage]) -> str:
    """Equal for equal sequences of one skill, whoever released them."""
    parts = (digest("stage", bytes([stage.recovery]), *map(str.encode, stage.tools)) for stage in stages)
    return f"kp:pattern:{digest('pattern', skill.encode(), *parts).hex()[:32]}"


def contribution_id(kind: Kind, content: str) -> str:
    """The pool id of authored text: a unit's own id, which is a hash of it, or a hash of a SKILL.md."""
    if kind == KIND_SKILL:
        return f"kp:skill:{hashlib.sha256(content.encode()).hexdigest()[:32]}"
    return load_unit(content).id


def summary(stages: Iterable[Stage]) -> str:
    return " → ".join(_label(stage) for stage in stages)


def rename_summary(text: str, names: Mapping[str, str]) -> str:
    """A summary with other names for its tools."""
    return "".join(names.get(part, part) for part in re.split(r"( → | \+ |\brecover with )", text))


def success_rate(pattern: Pattern) -> float:
    return pattern.success_rate if pattern.HasField("success_rate") else UNKNOWN_SUCCESS_RATE


def quality(pattern: Pattern, domain: str) -> float:
    return pattern_score(domain, success_rate(pattern))


def as_unit(skill: str, domain: str, pattern: Pattern, created_at: str) -> ToolCallPattern:
    fields: dict[str, Any] = {
        "id": pattern_id(skill, pattern.stages),
        "name": summary(pattern.stages),
        "description": f"Tools that agents called, in this order, in about {pattern.uses} runs of {skill}.",
        "metadata": {
            "created_at": created_at,
            "task_domain": domain,
            "success": success_rate(pattern) >= 0.5,
            "quality_score": quality(pattern, domain),
            "visibility": Visibility.NETWORK,
            "privacy_level": PrivacyLevel.AGGREGATED,
            "x_outcome_unknown": None if pattern.HasField("success_rate") else True,
        },
        "trigger_conditions": {
            "task_types": [skill],
            "required_tools": list(dict.fromkeys(tool for stage in pattern.stages for tool in stage.tools)),
        },
        "tool_sequence": [
            {
                "step": _label(stage),
                "execution": "parallel" if len(stage.tools) > 1 else "sequential",
                "tools": [{"name": tool} for tool in stage.tools],
                "condition": RECOVERY_CONDITION if stage.recovery else None,
            }
            for stage in pattern.stages
        ],
        "performance": {
            "avg_ms": pattern.average_ms,
            "success_rate": success_rate(pattern),
            "uses": pattern.uses,
        },
        "x_skill": skill,
    }
    return ToolCallPattern.model_validate(fields)


def _label(stage: Stage) -> str:
    return "recover with " * stage.recovery + " + ".join(stage.tools)
