"""What happened in a run, written as a ReasoningTrace."""

import json
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from kp_proto import transcript
from kp_proto.levels import PrivacyLevel, Visibility, label_of
from kp_proto.transcript import ASSUMED_CONFIDENCE, Transcript

log = logging.getLogger("kp_node.client")

_Scale = TypeVar("_Scale", bound=StrEnum)


class Turn(NamedTuple):
    role: str
    content: Any


@dataclass(slots=True)
class ToolCall:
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
        return cls(skill, *label_of(_stated(PrivacyLevel, privacy_level), _stated(Visibility, visibility)))


def _stated(scale: type[_Scale], asked: str | None) -> list[_Scale]:
    try:
        return [] if asked is None else [scale(str(asked).strip().lower())]
    except ValueError:
        log.warning("%r is not one of %s, so the run is private", asked, ", ".join(scale))
        return [scale("private")]


class Finished(Protocol):
    """A finished run. It holds copies only, so it can be written out later, on another thread."""

    @property
    def labels(self) -> Labels: ...
    @property
    def length(self) -> int: ...
    def trace(self) -> dict[str, Any]: ...


class Recording(NamedTuple):
    id: str
    labels: Labels
    created_at: str
    events: list[Turn | ToolCall]
    success: bool | None
    confidence: float | None
    length: int
    extensions: dict[str, Any]

    def trace(self) -> dict[str, Any]:
        written = transcript_of(self.events)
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
            "task": {"objective": written.objective()},
            "steps": written.fields,
            "outcome": {
                "result_summary": written.result_summary(),
                "confidence": ASSUMED_CONFIDENCE if self.confidence is None else self.confidence,
            },
            **self.extensions,
        }


def transcript_of(events: Iterable[Turn | ToolCall]) -> Transcript:
    """Calls that overlap in time form a group: its calls in order of start, then their results."""
    written = Transcript()
    for number, item in enumerate(_grouped(events)):
        if not isinstance(item, Turn):
            _add_calls(written, {f"{number}.{place}": call for place, call in enumerate(item)})
        elif item.role == "assistant":
            written.add_reply(_text(item.content), [])
        else:
            written.add_prompt(item.role, _text(item.content))
    return written


def _add_calls(written: Transcript, calls: dict[str, ToolCall]) -> None:
    written.add_reply("", [transcript.Call(id_, call.name, call.arguments) for id_, call in calls.items()])
    for step, (id_, call) in zip(written.fields[-len(calls) :], calls.items(), strict=True):
        if call.latency_ms is not None:
            step["latency_ms"] = call.latency_ms
        if call.ended < math.inf:
            written.add_result(_text(call.result), call_id=id_, name=None, failed=call.failed)


def _grouped(events: Iterable[Turn | ToolCall]) -> list[Turn | list[ToolCall]]:
    items: list[Turn | list[ToolCall]] = []
    group: list[ToolCall] = []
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
