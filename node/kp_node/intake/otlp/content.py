"""The text that is kept of a span: a model's messages, a tool's arguments and result, an agent's request."""

import re
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from kp_node.intake.fields import embedded
from kp_node.intake.otlp import conventions
from kp_node.intake.otlp.wire import Attributes, RawSpan
from kp_node.intake.usage import UsageTotal
from kp_proto.limits import MAX_NAME_LENGTH

_MESSAGE_EVENT = re.compile(r"gen_ai\.(?:(system|user|assistant|tool)\.message|choice)")
_FLAT_DEFINITION = re.compile(r"llm\.(?:tools|request\.functions)\.(\d{1,9})\.(?:tool\.)?(\w+)")


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return to_json(value, inf_nan_mode="null").decode()


def first_text(attributes: Attributes, keys: tuple[str, ...]) -> str:
    if not attributes.keys().isdisjoint(keys):
        for key in keys:
            if (value := attributes.get(key)) not in (None, ""):
                return as_text(value)
    return ""


def model_content(raw: RawSpan) -> dict[str, str]:
    """Either `system`, `input` and `output`, each as JSON or plain text, or one key for each field."""
    attributes = raw.attributes
    if found := _genai_messages(raw):
        return found
    flat = {
        key: as_text(value) for key, value in attributes.items() if key.startswith(conventions.FLAT_MESSAGES)
    }
    if any(key.endswith(".role") for key in flat):
        return flat
    asked, answered = _event_messages(raw)
    request = asked or first_text(attributes, conventions.REQUEST)
    response = answered or _vercel_reply(attributes) or first_text(attributes, conventions.RESPONSE)
    return {
        side: as_text(given) for side, given in (("input", request), ("output", response)) if given
    } or flat


def agent_content(raw: RawSpan) -> dict[str, str]:
    asked, answered = _event_messages(raw)
    listed = _genai_messages(raw)
    return {
        "input": first_text(raw.attributes, conventions.INPUT)
        or listed.get("input")
        or as_text(asked or None),
        "output": first_text(raw.attributes, conventions.OUTPUT)
        or listed.get("output")
        or as_text(answered or None),
    }


def tool_content(raw: RawSpan) -> dict[str, str]:
    attributes, events = raw.attributes, dict(raw.events)
    given = first_text(events.get("gen_ai.tool.message", {}), ("content",))
    returned = first_text(events.get("gen_ai.choice", {}), ("message",))
    return {
        "name": tool_name(raw),
        "call_id": first_text(attributes, conventions.CALL_ID),
        "input": first_text(attributes, conventions.INPUT) or given,
        "output": first_text(attributes, conventions.OUTPUT) or returned,
        "error": first_text(events.get("exception", {}), ("exception.message",)) or raw.status_message,
    }


def tool_name(raw: RawSpan) -> str:
    name = first_text(raw.attributes, conventions.TOOL) or raw.name.removeprefix("execute_tool ")
    return name[:MAX_NAME_LENGTH] or "unnamed"


def definitions_of(raw: RawSpan, *, is_tool: bool) -> str:
    """JSON for the tools that a model was offered, or for the one that a tool's span describes."""
    attributes = raw.attributes
    if is_tool:
        description = first_text(attributes, conventions.TOOL_DESCRIPTION)
        schema = embedded(first_text(attributes, conventions.TOOL_SCHEMA))
        own = {"name": tool_name(raw), "description": description, "parameters": schema}
        return as_text([own]) if description or schema else ""
    if listed := first_text(attributes, conventions.DEFINITIONS):
        return listed
    flat: dict[str, Attributes] = {}
    for key, value in attributes.items():
        if key.startswith(("llm.tools.", "llm.request.f")) and (split := _FLAT_DEFINITION.fullmatch(key)):
            flat.setdefault(split[1], {})[split[2]] = embedded(value) if split[2] == "parameters" else value
    return as_text([fields.get("json_schema", fields) for fields in flat.values()] or None)


def usage_of(attributes: Attributes) -> dict[str, int]:
    stated = embedded(first_text(attributes, conventions.USAGE_OBJECTS))
    if not stated:
        stated = {}
        for name, keys in conventions.USAGE.items():
            with suppress(ValueError):
                stated[name] = float(first_text(attributes, keys) or 0)
    usage = UsageTotal()
    usage.add(stated)
    return {name: count for name, count in (usage.fields() or {}).items() if name in conventions.USAGE}


def _genai_messages(raw: RawSpan) -> dict[str, str]:
    """They may be spread over the span's attributes and several events."""
    found: dict[str, str] = {}
    for attributes in (raw.attributes, *(attributes for _, attributes in raw.events)):
        for name, key in conventions.MESSAGES.items():
            if key in attributes:
                found.setdefault(name, as_text(attributes[key]))
    if found.keys() == {"system"}:  # the rest is in another convention
        sides = zip(("input", "output"), _event_messages(raw), strict=True)
        rest = {side: as_text(messages) for side, messages in sides if messages}
        return found | rest if rest else {}
    return found


def _event_messages(raw: RawSpan) -> tuple[list[Attributes], list[Attributes]]:
    """The history and the reply, from an event for each message. Pydantic AI lists those in an attribute."""
    listed = embedded(raw.attributes.get("events"))
    inline = (
        [(str(each.get("event.name")), each) for each in listed if isinstance(each, dict)]
        if isinstance(listed, list)
        else []
    )
    history: list[Attributes] = []
    reply: list[Attributes] = []
    for name, attributes in (*raw.events, *inline):
        if event := _MESSAGE_EVENT.fullmatch(name):
            body = embedded(attributes.get("gen_ai.event.content"))
            fields = body if isinstance(body, dict) else attributes
            given = embedded(fields.get("message"))
            if not event[1]:
                fields = (
                    given
                    if isinstance(given, dict) and "role" in given
                    else fields | {"content": fields.get("message")}
                )
            message = {
                "role": event[1] or "assistant",
                "content": content_in(fields.get("content")),
                "tool_calls": embedded(fields.get("tool_calls")),
                "tool_call_id": fields.get("id"),
            }
            (history if event[1] else reply).append(message)
    return history, reply


def content_in(value: Any) -> Any:
    """A message's content, which an attribute can hold only as JSON if it is a list of parts."""
    parts = embedded(value) if isinstance(value, str) and value.startswith("[{") else value
    is_parts = isinstance(parts, list) and all(isinstance(part, dict) and _is_part(part) for part in parts)
    return parts if is_parts else as_text(value)


def _is_part(part: Attributes) -> bool:
    if len(part) == 1:
        return not part.keys().isdisjoint(
            ("text", "toolUse", "toolResult", "reasoningContent", "image", "document")
        )
    return str(part.get("type")).endswith(
        ("text", "tool_use", "tool_result", "thinking", "image", "image_url")
    )


def _vercel_reply(attributes: Attributes) -> Attributes | None:
    calls = embedded(attributes.get("ai.response.toolCalls"))
    reasoning, text = attributes.get("ai.response.reasoning"), attributes.get("ai.response.text")
    if not calls and not reasoning:
        return None
    content = [{"type": "reasoning", "text": reasoning}, *filter(None, [text])]
    return {"role": "assistant", "content": content, "toolCalls": calls}
