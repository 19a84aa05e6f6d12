"""The messages of one call to a model, from whichever convention its span follows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, cast

from kp_node.intake.json_text import decode
from kp_node.intake.otlp.span import Span, text_of
from kp_node.intake.otlp.wire import has_too_many_values
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_NAME_LENGTH, MAX_NESTING, MAX_STEPS
from kp_proto.units import Role

# What is embedded ends up three levels down in a trace, and an exported trace must load again.
_MAX_DEPTH = MAX_NESTING - 3
_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_FLAT_KEY = re.compile(
    r"(?:llm|gen_ai)\.(\w+)\.(\d{1,9})\.(?:message\.)?(?:(tool_calls|contents)\.(\d{1,9})\.)?(?:.*\.)?(\w+)"
)


class Prompt(NamedTuple):
    role: Role
    text: str


class Wanted(NamedTuple):
    """A call that the model asked for."""

    id: str
    name: str
    arguments: Any


class Reply(NamedTuple):
    text: str
    calls: tuple[Wanted, ...]


class Result(NamedTuple):
    id: str
    name: str
    text: str


Message = Prompt | Reply | Result


@dataclass(frozen=True)
class Exchange:
    span: Span
    history: list[Message]
    reply: Reply | None


def exchange_of(span: Span) -> Exchange:
    content = span.content
    history: list[Message] = []
    answer: list[Message] = []
    if content.keys() & {"system", "input", "output"}:
        _add(history, {"role": "system", "parts": embedded(content.get("system", ""))})
        sides = [embedded(content.get(side, "")) for side in ("input", "output")]
    else:
        sides = _unflattened(content)
    for messages, role, given in zip((history, answer), ("user", "assistant"), sides, strict=True):
        if isinstance(given, str) and given.startswith("[{"):
            continue  # cut short by the exporter; a neighbouring call may tell the same
        for message in given[:MAX_STEPS] if isinstance(given, list) else [given]:
            _add(messages, {"role": role} | (message if isinstance(message, dict) else {"parts": message}))
    replies = (message for message in _joined(answer) if isinstance(message, Reply))
    return Exchange(span, list(_joined(history)), next(replies, None))


def _joined(messages: list[Message]) -> Iterator[Message]:
    """The Responses API gives the text and each parallel call of one reply as separate items."""
    for kind, group in groupby(messages[:MAX_STEPS], type):
        if kind is Reply:
            replies = cast(list[Reply], list(group))
            text = "\n".join(reply.text for reply in replies if reply.text)
            yield Reply(text, tuple(call for reply in replies for call in reply.calls)[:MAX_STEPS])
        else:
            yield from group


def is_system(message: Message) -> bool:
    return isinstance(message, Prompt) and message.role == "system"


def embedded(text: str) -> Any:
    """The object or array that an attribute holds as JSON, or else its text: exporters cut long values."""
    if text.lstrip()[:1] not in ("{", "[") or has_too_many_values(text):
        return text
    try:
        return decode(text, _MAX_DEPTH)
    except ValidationError:
        return text


def _unflattened(content: dict[str, str]) -> list[Any]:
    """Keys such as `llm.input_messages.2.message.tool_calls.0.tool_call.id`, as GenAI's messages."""
    fields: dict[tuple[bool, int], dict[str, str]] = {}
    parts: dict[tuple[bool, int], dict[tuple[str, int], dict[str, str]]] = {}
    for key, value in content.items():
        if split := _FLAT_KEY.fullmatch(key):
            side, index, listed, position, name = split.groups()
            place = side in ("output_messages", "completion"), int(index)
            holder = fields.setdefault(place, {})
            if listed:
                kind = "tool_call" if listed == "tool_calls" else "text"
                holder = parts.setdefault(place, {}).setdefault((kind, int(position)), {"type": kind})
            holder[name] = value
    sides: list[Any] = [[], []]
    for place, message in sorted(fields.items()):
        own = [part for _, part in sorted(parts.get(place, {}).items())]
        if text := message.get("content"):
            own = [{"content": text}, *(part for part in own if part["type"] == "tool_call")]
        if "role" in message or place[0]:  # a span with too many attributes has lost its oldest
            sides[place[0]].append(message | {"parts": own})
    return sides


def _add(messages: list[Message], message: dict[str, Any]) -> None:
    role = text_of(message["role"]).lower()
    role = _ROLES.get(role, role)
    parts = message.get("parts", message.get("content"))
    texts: list[str] = []
    calls: list[Wanted] = []
    results: list[Message] = []
    for part in parts if isinstance(parts, list) else [parts]:
        if not isinstance(part, dict):
            texts.append(text_of(part))
        elif (kind := part.get("type", "text")) == "tool_call":
            if name := text_of(part.get("name"))[:MAX_NAME_LENGTH]:
                calls.append(Wanted(text_of(part.get("id")), name, part.get("arguments")))
        elif kind == "tool_call_response":
            text = text_of(part.get("response", part.get("result")))
            results.append(Result(text_of(part.get("id")), text_of(part.get("name")), text))
        elif kind in ("text", "input_text", "output_text", "refusal"):
            texts.append(text_of(part.get("content", part.get("text"))))
        elif role != "assistant":
            texts.append(f"[{text_of(kind)}]")
    text = "\n".join(filter(None, texts))
    if role == "assistant" and (text or calls):
        messages.append(Reply(text, tuple(calls)))
    messages += results
    if role == "tool" and not results:
        messages.append(Result(text_of(message.get("tool_call_id")), text_of(message.get("name")), text))
    elif text and role in ("system", "user"):
        messages.append(Prompt("system" if role == "system" else "user", text))
