"""The little that an adapter must know of a message. The node does the reading.

A message here is plain JSON: an OpenAI chat message, an Anthropic message or an OpenAI Responses item.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from kp_node.client.snapshot import CUT
from kp_proto.limits import MAX_VALUE_LENGTH
from kp_proto.transcript import Call

Message = dict[str, Any]


def copy_of(value: object) -> Any:
    """As JSON, with long texts cut. An unknown object is noted by its type alone."""
    plain = to_jsonable_python(
        value,
        by_alias=True,
        exclude_none=True,
        bytes_mode="base64",
        inf_nan_mode="strings",
        fallback=lambda unknown: f"<{type(unknown).__name__}>",
    )
    return _shortened(plain)


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    return value[:MAX_VALUE_LENGTH] + CUT if type(value) is str and len(value) > MAX_VALUE_LENGTH else value


def chat_reply(text: str, calls: Iterable[tuple[str | None, str, object]]) -> Message:
    listed = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id_, name, arguments in calls
    ]
    return {"role": "assistant", "content": text, "tool_calls": listed}


def is_reply(message: Message) -> bool:
    """Whether the model wrote it."""
    kind = str(message.get("type"))
    return message.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def text_of(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def calls_of(message: Message) -> Iterator[Call]:
    """The calls that the agent, and not the model's provider, has to answer."""
    for call in message.get("tool_calls") or ():
        yield _call(call.get("id"), call.get("function") or call.get("custom") or {})
    if "call_id" in message and is_reply(message):
        yield _call(message["call_id"], message)
    if isinstance(content := message.get("content"), list):
        uses = (part for part in content if isinstance(part, dict) and part.get("type") == "tool_use")
        yield from (_call(part.get("id"), part) for part in uses)


def _call(id_: str | None, fields: Message) -> Call:
    return Call(id_, fields.get("name", ""), fields.get("arguments") or fields.get("input") or {})


def argument_of(call: Call, name: str) -> str:
    try:
        arguments = json.loads(call.arguments) if isinstance(call.arguments, str) else call.arguments
        return str(arguments[name] or "")
    except (ValueError, LookupError, TypeError):
        return ""


def without_calls(messages: Iterable[Message], names: Collection[str], ids: set[str | None]) -> list[Message]:
    """Leave out the calls of these tools and their results. `ids` collects the ids of those calls."""
    kept = []
    for message in messages:
        if is_reply(message):
            for call in calls_of(message):  # some models use the same ids in every reply
                (ids.add if call.name in names else ids.discard)(call.id)
            if "call_id" in message and message.get("name") in names:
                continue
            if listed := message.get("tool_calls"):
                pairs = zip(listed, calls_of(message), strict=False)
                message = message | {"tool_calls": [each for each, call in pairs if call.name not in names]}
        elif (id_ := message.get("tool_call_id") or message.get("call_id")) and id_ in ids:
            continue
        kept.append(message)
    return kept
