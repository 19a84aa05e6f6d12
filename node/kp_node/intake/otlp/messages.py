"""The messages of one call to a model, from whichever convention its span follows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, cast

from kp_node.intake.conversation import is_message, read_message
from kp_node.intake.dialogue import Dialogue, Message, Prompt, Reply, result_of
from kp_node.intake.exchange import is_chat_log, reply_in, sections_of
from kp_node.intake.fields import embedded, first_of
from kp_node.intake.otlp.content import as_text, content_in
from kp_node.intake.otlp.span import Span
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_NAME_LENGTH, MAX_STEPS

_NEAR = 64  # how far back the call of a result is looked for
_FLAT_KEY = re.compile(
    r"(?:llm|gen_ai)\.(\w+)\.(\d{1,9})\.(?:message\.)?(?:(tool_calls|contents)\.(\d{1,9})\.)?(?:.*\.)?(\w+)"
)


@dataclass(frozen=True)
class Exchange:
    span: Span
    history: list[Message]
    reply: Reply | None
    rest: list[Message]
    """What follows in the same response, where the provider ran a tool itself."""
    offered: list[Any]
    """The definitions of tools that stand in the request."""


def exchange_of(span: Span) -> Exchange:
    content = span.content
    if content.keys() & {"system", "input", "output"}:
        system, request, response = (embedded(content.get(key, "")) for key in ("system", "input", "output"))
        asked = [{"role": "system", "content": system if isinstance(system, list) else as_text(system)}]
        asked, answered = asked + _messages_in(request, "user"), _messages_in(response, "assistant")
    else:
        request = None
        asked, answered = _unflattened(content)
    holders = (request, request.get("config")) if isinstance(request, dict) else ()
    offered = [holder.get("tools") for holder in holders if isinstance(holder, dict)]
    offered += [message["content"] for message in asked if _is_definition(message)]
    history = _read([message for message in asked if not _is_definition(message)], "user")
    answer = _read(answered, "assistant")
    for place, message in enumerate(answer):
        if isinstance(message, Reply):
            return Exchange(span, history, message, answer[place + 1 :], offered)
    return Exchange(span, history, None, [], offered)


def is_system(message: Message) -> bool:
    return isinstance(message, Prompt) and message.role == "system"


def _is_definition(message: dict[str, Any]) -> bool:
    """Langfuse's handler for LangChain lists the tools on offer as messages."""
    content = message.get("content")
    if message.get("role") != "tool" or not isinstance(content, dict) or "tool_call_id" in message:
        return False
    return "input_schema" in content or (content.get("type") == "function" and "function" in content)


def _messages_in(given: Any, role: str) -> list[dict[str, Any]]:
    """The messages of a request or a response, out of whatever its tracer has put round them."""
    if isinstance(given, str) and given.startswith(("[{", '{"')) and not given.rstrip().endswith(("}", "]")):
        return []  # cut short by the exporter; a neighbouring call may tell the same
    if isinstance(given, list):
        if given and all(isinstance(each, dict) and "toolCallId" in each for each in given):
            return [{"role": role, "toolCalls": given}]
        return [message for each in given[:MAX_STEPS] for message in _messages_in(each, role)]
    if not isinstance(given, dict):
        return [{"role": role, "content": as_text(given)}]
    if is_message(given) and "parts" not in given:
        return [given]
    if isinstance(listed := given.get("generations"), list):  # LangChain's, a list for each prompt
        while isinstance(listed, list) and listed:
            listed = listed[0]
        return _messages_in(first_of(listed, "message", "text") if isinstance(listed, dict) else None, role)
    if given.keys() & {"parts", "toolCalls", "tool_calls"}:
        return [{"role": role, "content": given.get("text")} | given]
    with suppress(ValidationError):
        sections = (
            reply_in("", given) if role == "assistant" else sections_of(given) if is_chat_log(given) else {}
        )
        if sections:
            return _messages_in(list(sections.values()), role)
    inner = first_of(given, "messages", "prompts", "prompt", "args", "output", "text")
    return _messages_in(as_text(given) if inner is None else inner, role) if given and inner != "" else []


def _read(messages: list[dict[str, Any]], role: str) -> list[Message]:
    """A span cannot be sent back, so a message that no reader knows is kept as its JSON."""
    dialogue = Dialogue()
    for message in messages[:MAX_STEPS]:
        if calls := _calls_in_text(message.get("content")):
            message = {"role": "assistant", "tool_calls": calls}
        try:
            read_message(dialogue, message)
        except ValidationError:
            dialogue.end_reply()
            called = (
                call.name
                for each in dialogue.messages[-_NEAR:]
                if isinstance(each, Reply)
                for call in each.calls
            )
            if str(message.get("role")) in called:  # some tracers give a result its tool's name as its role
                dialogue.result(result_of(None, message["role"], as_text(message.get("content"))))
            else:
                read_message(dialogue, {"role": role, "content": as_text(message)})
    dialogue.end_reply()
    return list(_joined(dialogue.messages))


def _calls_in_text(content: object) -> object:
    """Koog writes a reply's calls as its text."""
    calls = embedded(content) if isinstance(content, str) and content.startswith('[{"function"') else None
    return calls if isinstance(calls, list) else None


def _joined(messages: list[Message]) -> Iterator[Message]:
    """Some instrumentors give the text and each parallel call of one reply as separate messages."""
    for kind, group in groupby(messages[:MAX_STEPS], type):
        if kind is Reply:
            replies = cast(list[Reply], list(group))
            yield Reply(
                "\n".join(reply.text for reply in replies if reply.text),
                tuple(call for reply in replies for call in reply.calls)[:MAX_STEPS],
                "\n".join(reply.thinking for reply in replies if reply.thinking),
            )
        else:
            yield from group


def _unflattened(content: dict[str, str]) -> list[list[dict[str, Any]]]:
    """Keys such as `llm.input_messages.2.message.tool_calls.0.tool_call.id`, as chat messages."""
    fields: dict[tuple[bool, int], dict[str, str]] = {}
    parts: dict[tuple[bool, int], dict[tuple[str, int], dict[str, str]]] = {}
    for key, value in content.items():
        if split := _FLAT_KEY.fullmatch(key):
            side, index, listed, position, name = split.groups()
            place = side in ("output_messages", "completion"), int(index)
            holder = fields.setdefault(place, {})
            if listed:
                holder = parts.setdefault(place, {}).setdefault((listed, int(position)), {})
            holder[name] = value
    sides: list[list[dict[str, Any]]] = [[], []]
    for place, message in sorted(fields.items()):
        if "role" in message or place[0]:  # a span with too many attributes has lost its oldest
            sides[place[0]].append(_chat_message(message, sorted(parts.get(place, {}).items())))
    return sides


def _chat_message(
    fields: dict[str, str], parts: list[tuple[tuple[str, int], dict[str, str]]]
) -> dict[str, Any]:
    calls = [part for (listed, _), part in parts if listed == "tool_calls"]
    if "function_call_name" in fields:
        calls.append(
            {
                "name": fields["function_call_name"],
                "arguments": fields.get("function_call_arguments_json", ""),
            }
        )
    contents = [
        part if part.get("type") == "reasoning" else part.get("text") or f"[{part.get('type', 'image')}]"
        for (listed, _), part in parts
        if listed == "contents"
        and (part.get("text") or part.get("type") not in ("text", "tool_use", "reasoning"))
    ]
    content = content_in(fields["content"]) if fields.get("content") else contents
    return {
        **fields,
        "role": fields.get("role") or "assistant",
        "content": "\n".join(map(as_text, content))
        if content is contents and fields.get("role") == "tool"
        else content,
        "tool_calls": [call | {"name": call.get("name", "")[:MAX_NAME_LENGTH]} for call in calls],
    }
