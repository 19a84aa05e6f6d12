"""What happened in a run, written as a ReasoningTrace."""

import json
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from kp_proto.levels import PrivacyLevel, Visibility

log = logging.getLogger("kp_node.client")

_SUMMARY_LENGTH = 2000
_ASSUMED_CONFIDENCE = 0.8


class Turn(NamedTuple):
    role: str
    content: Any


@dataclass(slots=True)
class Call:
    name: str
    arguments: dict[str, Any]
    started: float
    ended: float = math.inf
    latency_ms: float | None = None
    result: Any = None
    failed: bool = False


class Labels(NamedTuple):
    """How a run is filed. The loosest levels restrict nothing, so the skill's own apply."""

    skill: str
    privacy_level: str
    visibility: str

    @classmethod
    def of(cls, skill: str, privacy_level: str | None, visibility: str | None) -> Self:
        return cls(skill, _level(PrivacyLevel, privacy_level), _level(Visibility, visibility))


def _level(scale: type[StrEnum], asked: str | None) -> str:
    strictest, *_, loosest = scale
    try:
        return loosest if asked is None else scale(str(asked).strip().lower())
    except ValueError:
        log.warning("%r is not one of %s, so the run is private", asked, ", ".join(scale))
        return strictest


class Recording(NamedTuple):
    """A finished run. It holds copies only, so it can be written out later, on another thread."""

    id: str
    labels: Labels
    created_at: str
    conversation_id: str | None
    events: list[Turn | Call]
    success: bool | None
    confidence: float | None
    length: int

    def trace(self) -> dict[str, Any]:
        steps = steps_of(self.events)
        asked = (step["content"] for step in steps if step.get("x_role") == "user")
        said = (step["content"] for step in reversed(steps) if step["type"] == "thought")
        return {
            "@context": "https://openknowledgepulse.org/schema/v1",
            "@type": "ReasoningTrace",
            "id": self.id,
            "metadata": {
                "created_at": self.created_at,
                "task_domain": "general",
                "success": self.success is not False,
                "quality_score": 0,
                "privacy_level": self.labels.privacy_level,
                "visibility": self.labels.visibility,
                "x_outcome_unknown": self.success is None or None,
            },
            "task": {"objective": next(asked, "(no user message)")[:_SUMMARY_LENGTH]},
            "steps": steps,
            "outcome": {
                "result_summary": next(said, "")[:_SUMMARY_LENGTH],
                "confidence": _ASSUMED_CONFIDENCE if self.confidence is None else self.confidence,
            },
            "x_conversation_id": self.conversation_id,
        }


def steps_of(events: Iterable[Turn | Call]) -> list[dict[str, Any]]:
    """Calls that overlap in time form a group: its calls in order of start, then their results."""
    steps: list[dict[str, Any]] = []

    def add(type_: str, **fields: Any) -> int:
        given = {name: value for name, value in fields.items() if value is not None}
        steps.append({"step_id": len(steps), "type": type_, **given})
        return len(steps) - 1

    group, recovering = 0, False
    for item in _grouped(events):
        if isinstance(item, Turn):
            type_ = "thought" if item.role == "assistant" else "observation"
            add(type_, content=_text(item.content), x_role=item.role)
            continue
        if recovering:
            add("error_recovery")
        step_ids = [
            add(
                "tool_call",
                tool={"name": call.name},
                input=call.arguments,
                latency_ms=call.latency_ms,
                x_group=group,
                x_failed=call.failed or None,
            )
            for call in item
        ]
        for call, step_id in zip(item, step_ids, strict=True):
            if call.ended < math.inf:
                add(
                    "observation",
                    content=_text(call.result),
                    x_result_of=step_id,
                    x_failed=call.failed or None,
                )
        group, recovering = group + 1, any(call.failed for call in item)
    return steps


def _grouped(events: Iterable[Turn | Call]) -> list[Turn | list[Call]]:
    items: list[Turn | list[Call]] = []
    group: list[Call] = []
    busy_until = -math.inf
    for event in events:
        if isinstance(event, Turn):
            items.append(event)
            continue
        if event.started >= busy_until:
            items.append(group := [])
        group.append(event)
        busy_until = max(busy_until, event.ended)
    return items


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
