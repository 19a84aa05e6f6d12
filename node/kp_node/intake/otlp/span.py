"""What the node keeps of a span: the parts that make steps, and the labels that decide privacy.

This is the one place that knows the attribute names of OpenTelemetry GenAI, OpenInference and OpenLLMetry.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Literal, TypeVar

from pydantic_core import to_json

from kp_node.intake.json_text import decode
from kp_node.intake.otlp.wire import Attributes, RawSpan
from kp_proto.errors import ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.limits import MAX_NAME_LENGTH, MAX_REQUEST_VALUES
from kp_proto.skill_md import skill_name_of

Kind = Literal["model", "tool", "agent", "other"]
_Scale = TypeVar("_Scale", PrivacyLevel, Visibility)

_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent", "workflow", "invoke_workflow"), "agent"),
}
_CONVERSATION = (
    "gen_ai.conversation.id",
    "session.id",
    "traceloop.association.properties.conversation_id",
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
)
_AGENT = ("gen_ai.agent.name", "agent.name", "crewai.agent.role", "graph.node.id")
_TOOL = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
_CALL_ID = (
    "gen_ai.tool.call.id",
    "tool.id",
    "tool_call.id",
    "traceloop.association.properties.lc_tool_call_id",
)
_INPUT = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "crewai.task.description",
    "input.value",
    "traceloop.entity.input",
)
_OUTPUT = (
    "gen_ai.tool.call.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "final_result",
    "output.value",
    "traceloop.entity.output",
)
_MESSAGES = {
    "system": "gen_ai.system_instructions",
    "input": "gen_ai.input.messages",
    "output": "gen_ai.output.messages",
}
_FLAT_MESSAGES = ("llm.input_messages.", "llm.output_messages.", "gen_ai.prompt.", "gen_ai.completion.")
_OUR_KEY = re.compile(r"(?:^|\.)kp[._-](.{1,40})$", re.IGNORECASE)
_LABELS = ("skill", "privacy_level", "privacy", "visibility", "success", "confidence")


@dataclass(slots=True)
class Span:
    id: str = ""
    parent: str = ""
    kind: Kind = "other"
    start: int = 0
    end: int = 0
    failed: bool = False
    service: str = ""
    agent: str = ""
    conversation: str = ""
    skills: list[str] = field(default_factory=list)
    """The span's own first, then its resource's."""
    key_skill: str | None = None
    levels: list[PrivacyLevel] = field(default_factory=list)
    visibilities: list[Visibility] = field(default_factory=list)
    success: bool | None = None
    confidence: float | None = None
    content: dict[str, str] = field(default_factory=dict)

    def has_labels(self) -> bool:
        stated = self.success is not None or self.confidence is not None
        return stated or bool(self.conversation or self.skills or self.levels or self.visibilities)


def span_of(raw: RawSpan, key_skill: str | None) -> Span:
    attributes = raw.attributes
    kind = _kind(attributes)
    span = Span(
        id=raw.span_id.hex(),
        parent=raw.parent_id.hex() if any(raw.parent_id) else "",
        kind=kind or "other",
        start=raw.start,
        end=max(raw.start, raw.end),
        failed=raw.failed or "error.type" in attributes,
        service=_first(raw.resource, ("service.name",))[:MAX_NAME_LENGTH],
        agent=_first(attributes, _AGENT)[:MAX_NAME_LENGTH],
        conversation=_first(attributes, _CONVERSATION) or _first(raw.resource, _CONVERSATION[:1]),
        key_skill=key_skill,
    )
    _label(span, attributes)
    _label(span, raw.resource)
    if kind == "model":
        span.content = _messages(raw)
    elif kind == "tool":
        span.content = _tool(raw)
    elif kind == "agent" or (kind and not span.parent):
        span.kind = "agent"
        span.content = {"input": _first(attributes, _INPUT), "output": _first(attributes, _OUTPUT)}
        if not span.parent and not span.agent:
            span.agent = raw.name[:MAX_NAME_LENGTH]
    return span


def has_own_labels(raw: RawSpan) -> bool:
    """Whether someone labelled this very span, rather than its whole process."""
    return any(map(_label_named, raw.attributes))


def text_of(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return to_json(value, inf_nan_mode="null").decode()


def _first(attributes: Attributes, keys: tuple[str, ...]) -> str:
    for key in keys:
        if (value := attributes.get(key)) not in (None, ""):
            return text_of(value)
    return ""


def _kind(attributes: Attributes) -> Kind | None:
    """None for a span that no agent framework made."""
    found: Kind | None = None
    for key in _KIND_KEYS:
        name = attributes.get(key)
        if isinstance(name, str) and (found := _KINDS.get(name.lower(), "other")) != "other":
            return found
    if found is None and "gen_ai.tool.name" in attributes:
        return "tool"
    if found is None and ("gen_ai.input.messages" in attributes or "gen_ai.prompt.0.role" in attributes):
        return "model"
    return found


def _messages(raw: RawSpan) -> dict[str, str]:
    for attributes in (raw.attributes, *(attributes for _, attributes in raw.events)):
        if found := {name: text_of(attributes[key]) for name, key in _MESSAGES.items() if key in attributes}:
            return found
    return {key: text_of(value) for key, value in raw.attributes.items() if key.startswith(_FLAT_MESSAGES)}


def _tool(raw: RawSpan) -> dict[str, str]:
    thrown = (_first(attributes, ("exception.message",)) for _, attributes in raw.events)
    name = _first(raw.attributes, _TOOL) or raw.name.removeprefix("execute_tool ") or "unnamed"
    return {
        "name": name[:MAX_NAME_LENGTH],
        "call_id": _first(raw.attributes, _CALL_ID),
        "input": _first(raw.attributes, _INPUT),
        "output": _first(raw.attributes, _OUTPUT),
        "error": next(filter(None, thrown), raw.status_message),
    }


def _label(span: Span, attributes: Attributes) -> None:
    # OpenInference passes what a user attaches to a run as one JSON object.
    if isinstance(metadata := attributes.get("metadata"), str) and '"kp' in metadata.lower():
        try:
            attached = decode(metadata[:MAX_REQUEST_VALUES])
        except ValidationError:
            attached = {"kp.privacy_level": PrivacyLevel.PRIVATE}
        if isinstance(attached, dict):
            _label(span, attached | {"metadata": None})
    for key in filter(_label_named, attributes):
        text = text_of(attributes[key]).strip()
        match _label_named(key):
            case "skill" if text:
                span.skills.append(skill_name_of(text)[: MAX_NAME_LENGTH + 1])
            case "privacy_level" | "privacy":
                span.levels.append(_setting(PrivacyLevel, text))
            case "visibility":
                span.visibilities.append(_setting(Visibility, text))
            case "success" if span.success is None:
                span.success = {"true": True, "1": True, "false": False, "0": False}.get(text.lower())
            case "confidence" if span.confidence is None:
                with suppress(ValueError):
                    span.confidence = float(text) if 0 <= float(text) <= 1 else None


def _label_named(key: str) -> str | None:
    found = "kp" in key.lower() and _OUR_KEY.search(key)
    return _closest_label(found[1].lower()) if found else None


@lru_cache(maxsize=1024)
def _closest_label(name: str) -> str | None:
    """`kp.privacyLevel` and `kp_privacy_levle` count too: ignoring one would loosen the trace."""
    return next(iter(get_close_matches(name, _LABELS, n=1, cutoff=0.85)), None)


def _setting(scale: type[_Scale], text: str) -> _Scale:
    try:
        return scale(text.lower())
    except ValueError:
        return scale.PRIVATE
