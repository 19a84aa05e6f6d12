"""What the node keeps of a span: the parts that make steps, and the labels that decide privacy."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeVar

from kp_node.intake.failures import is_pause
from kp_node.intake.fields import embedded
from kp_node.intake.json_text import decode
from kp_node.intake.otlp import content, conventions
from kp_node.intake.otlp.content import as_text, first_text
from kp_node.intake.otlp.conventions import Kind
from kp_node.intake.otlp.wire import Attributes, RawSpan
from kp_proto.errors import ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.limits import MAX_NAME_LENGTH, MAX_REQUEST_VALUES
from kp_proto.skill_md import skill_name_of

_Scale = TypeVar("_Scale", PrivacyLevel, Visibility)

_SHOWN_NAME = re.compile(r"[A-Za-z_][\w.-]{0,59}|")
_RECORDER_KEYS = (*conventions.KIND_KEYS, *conventions.CALL_ID, "mcp.method.name", "jsonrpc.request.id")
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
    subject: str = ""
    dropped: bool = False
    """Whether its sender dropped some of its attributes, which may have held a label."""
    content: dict[str, str] = field(default_factory=dict)
    definitions: str = ""
    usage: dict[str, int] = field(default_factory=dict)
    recorder: str = ""
    """Equal for the tool spans of one instrumentor, and most likely different for another's."""

    def has_labels(self) -> bool:
        stated = self.success is not None or self.confidence is not None
        return stated or bool(
            self.conversation or self.subject or self.skills or self.levels or self.visibilities
        )


def span_of(raw: RawSpan, key_skill: str | None) -> Span:
    if "mlflow.spanType" in raw.attributes:
        raw = raw._replace(attributes={key: _unquoted(value) for key, value in raw.attributes.items()})
    attributes = raw.attributes
    kind = _kind(raw)
    span = Span(
        id=raw.span_id.hex(),
        parent=raw.parent_id.hex() if any(raw.parent_id) else "",
        kind=kind or "other",
        start=raw.start,
        end=max(raw.start, raw.end),
        failed=_has_failed(raw),
        service=first_text(raw.resource, ("service.name",))[:MAX_NAME_LENGTH],
        agent=first_text(attributes, conventions.AGENT)[:MAX_NAME_LENGTH],
        conversation=_conversation(raw),
        subject=first_text(attributes, conventions.SUBJECT) or first_text(raw.resource, conventions.SUBJECT),
        dropped=raw.dropped,
        key_skill=key_skill,
    )
    _label(span, attributes)
    _label(span, raw.resource)
    if kind == "model":
        span.content, span.usage = content.model_content(raw), content.usage_of(attributes)
        span.definitions = content.definitions_of(raw, is_tool=False)
    elif kind == "tool":
        span.content, span.definitions = content.tool_content(raw), content.definitions_of(raw, is_tool=True)
        span.recorder = " ".join(key for key in _RECORDER_KEYS if key in attributes)
    elif kind == "agent" or (kind and not span.parent):
        span.kind, span.content = "agent", content.agent_content(raw)
        if not span.parent and not span.agent:
            span.agent = raw.name[:MAX_NAME_LENGTH]
    return span


def has_own_labels(raw: RawSpan) -> bool:
    """Whether someone labelled this very span, rather than its whole process."""
    return any(map(_label_named, raw.attributes))


def unknown_spans(spans: Sequence[RawSpan], *, plain: bool = False) -> Counter[str]:
    """Count the spans of no known convention by the first word of their name. The rest may name a customer.

    Those that have no attributes, or are plainly of HTTP, a database or the like, count only with `plain`.
    """
    unknown = (raw for raw in spans if _kind(raw) is None and (plain or not _is_plain(raw)))
    return Counter(_SHOWN_NAME.findall(raw.name[:MAX_NAME_LENGTH])[0] or "(other)" for raw in unknown)


def _is_plain(raw: RawSpan) -> bool:
    namespaces = {key.partition(".")[0] for key in raw.attributes} - {"kp"}
    return not namespaces or not namespaces.isdisjoint(conventions.PLAIN_NAMESPACES)


def _kind(raw: RawSpan) -> Kind | None:
    """None for a span that no known framework made."""
    attributes = raw.attributes
    found: Kind | None = None
    for key in conventions.KIND_KEYS:
        name = attributes.get(key)
        if (
            isinstance(name, str)
            and (found := conventions.KINDS.get(name.strip('"').lower(), "other")) != "other"
        ):
            break
    if found is None and "gen_ai.tool.name" in attributes:
        found = "tool"
    if found == "tool" and content.tool_name(raw).startswith(conventions.BOOKKEEPING):
        return "other"
    if found is None and _has_messages(raw):
        return "model"
    return found


def _has_messages(raw: RawSpan) -> bool:
    return (
        "gen_ai.input.messages" in raw.attributes
        or "gen_ai.prompt.0.role" in raw.attributes
        or raw.attributes.get("gcp.vertex.agent.llm_request", "{}") != "{}"
    )


def _unquoted(value: Any) -> Any:
    """MLflow writes every value as JSON, plain text too."""
    if isinstance(value, str) and (value.startswith('"') or value == "null"):
        with suppress(ValidationError):
            return decode(value)
    return value


def _has_failed(raw: RawSpan) -> bool:
    attributes = raw.attributes
    flagged = any(attributes.get(key) == flag for key, flag in conventions.ERROR_FLAGS.items())
    if not (raw.failed or flagged or "error.type" in attributes):
        return False
    thrown = (first_text(event, ("exception.type",)) for _, event in raw.events)
    return not any(map(is_pause, (raw.status_message, first_text(attributes, ("error.type",)), *thrown)))


def _conversation(raw: RawSpan) -> str:
    named = first_text(raw.attributes, conventions.CONVERSATION)
    if not named and isinstance(metadata := embedded(raw.attributes.get("metadata")), dict):
        named = first_text(metadata, conventions.CONVERSATION_NAMES)
    return named or first_text(raw.resource, conventions.CONVERSATION[:1])


def _label(span: Span, attributes: Attributes) -> None:
    # OpenInference passes what a user attaches to a run as one JSON object.
    if '"kp' in (metadata := as_text(attributes.get("metadata"))).lower():
        try:
            attached = decode(metadata[:MAX_REQUEST_VALUES])
        except ValidationError:
            attached = {"kp.privacy_level": PrivacyLevel.PRIVATE}
        if isinstance(attached, dict):
            _label(span, attached | {"metadata": None})
    for key in filter(_label_named, attributes):
        text = as_text(attributes[key]).strip()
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
