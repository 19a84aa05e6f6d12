"""OpenAI chat logs as ReasoningTraces."""

import hashlib
from collections.abc import Iterator
from typing import Any
from uuid import UUID

import pydantic
from pydantic_core import to_json

from kp_node.intake.json_text import decode
from kp_node.intake.own_privacy import privacy_of
from kp_node.intake.transcript import Call, Transcript, looks_failed
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_NAME_LENGTH, MAX_NESTING, MAX_STEPS
from kp_proto.units import GENERAL_DOMAIN, JsonObject, ReasoningTrace, Role, Step

ASSUMED_CONFIDENCE = 0.8

_CONVERSATION_KEYS = ("conversation_id", "session_id", "thread_id")
_SPEAKERS: dict[str, Role] = {"system": "system", "developer": "system", "user": "user"}
# Arguments lie three levels down in a trace, and an exported trace must load again.
_MAX_ARGUMENT_DEPTH = MAX_NESTING - 3
_OTHER_FORMAT_PARTS = ("tool_use", "tool_result")


def steps_of(messages: object) -> list[Step]:
    """The steps of a conversation, which may have none yet."""
    return _transcript_of(messages).steps()


def trace_of(log: JsonObject) -> ReasoningTrace:
    """The trace of one log. Its id is a hash of the ids and messages, so every load gives the same."""
    transcript = _transcript_of(log.get("messages"))
    steps = transcript.steps()
    if not steps:
        raise _wrong("messages", "should hold at least one message with text or a tool call")
    success = log.get("success")
    if success is not None and not isinstance(success, bool):
        raise _wrong("success", "should be true, false or null")
    log_id = _identifier(log.get("id"), "id")
    conversation_id = _conversation_id(log) or log_id
    digest = hashlib.sha256(to_json([log_id, conversation_id, transcript.fields])).digest()
    fields = {
        "id": f"kp:trace:{UUID(bytes=digest[:16], version=4)}",
        "metadata": {
            "task_domain": GENERAL_DOMAIN,
            "success": success is not False,
            "quality_score": 0,
            "x_outcome_unknown": True if success is None else None,
            **privacy_of(log),
        },
        "task": {"objective": transcript.objective()},
        "steps": steps,
        "outcome": {"result_summary": transcript.result_summary(), "confidence": ASSUMED_CONFIDENCE},
        "x_conversation_id": conversation_id,
    }
    try:
        return ReasoningTrace.model_validate(fields)
    except pydantic.ValidationError as error:
        raise ValidationError.from_pydantic(error) from None


def _wrong(path: str, message: str) -> ValidationError:
    return ValidationError.of(Issue(path, message))


def _identifier(value: object, path: str) -> str | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise _wrong(path, "should be a string or a number")
    # A data frame writes 17 as 17.0 once its column has a gap, and both must name one conversation.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value) or None


def _conversation_id(log: JsonObject) -> str | None:
    for prefix, holder in (("", log), ("metadata.", log.get("metadata"))):
        if isinstance(holder, dict):
            for key in _CONVERSATION_KEYS:
                if found := _identifier(holder.get(key), prefix + key):
                    return found
    return None


def _transcript_of(messages: object) -> Transcript:
    if not isinstance(messages, list):
        raise _wrong("messages", "should be a list of chat messages")
    transcript = Transcript()
    for index, message in enumerate(messages):
        if not isinstance(message, dict):
            raise _wrong(f"messages.{index}", "should be an object with a role")
        try:
            _add_message(transcript, message)
        except ValidationError as error:
            raise _wrong(f"messages.{index}.{error.issues[0].path}", error.issues[0].message) from None
        if len(transcript.fields) > MAX_STEPS:
            raise _wrong("messages", f"more than {MAX_STEPS:,} steps; split the log")
    return transcript


def _add_message(transcript: Transcript, message: JsonObject) -> None:
    role = message.get("role")
    role = role.strip().lower() if isinstance(role, str) else ""
    content = message.get("content")
    if role == "assistant":
        transcript.add_reply(_text(content) or _text(message.get("refusal")), list(_calls(message)))
    elif role in _SPEAKERS:
        transcript.add_prompt(_SPEAKERS[role], _text(content))
    elif role in ("tool", "function"):
        text = _result_text(content)
        name = message.get("name")
        transcript.add_result(
            text,
            call_id=_identifier(message.get("tool_call_id"), "tool_call_id"),
            name=name if isinstance(name, str) else None,
            failed=_failed(message, text),
        )
    else:
        raise _wrong("role", "should be system, developer, user, assistant, tool or function")


def _text(content: object) -> str:
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if isinstance(content, list):
        return "\n".join(_part_text(part, f"content.{index}") for index, part in enumerate(content))
    raise _wrong("content", "should be text, a list of parts or null")


def _part_text(part: object, path: str) -> str:
    if isinstance(part, str):
        return part
    if not isinstance(part, dict) or not isinstance(kind := part.get("type", "text"), str):
        raise _wrong(path, "should be text or an object with a type")
    if kind in _OTHER_FORMAT_PARTS:
        # Reading on would store a run with its tool calls missing.
        raise _wrong(path, f"{kind} belongs to Anthropic's format; this reader takes OpenAI chat messages")
    if kind not in ("text", "input_text", "output_text", "refusal"):
        return f"[{kind}]"
    key = "refusal" if kind == "refusal" else "text"
    if not isinstance(text := part.get(key), str):
        raise _wrong(f"{path}.{key}", "should be text")
    return text


def _result_text(content: object) -> str:
    """Logs often hold what the tool returned, rather than the text that the model was sent."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content and all(_is_text_part(part) for part in content):
        return _text(content)
    return to_json(content).decode()


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)


def _failed(message: JsonObject, text: str) -> bool:
    if isinstance(stated := message.get("is_error"), bool):
        return stated
    return message.get("status") == "error" or bool(message.get("error")) or looks_failed(text)


def _calls(message: JsonObject) -> Iterator[Call]:
    calls = message.get("tool_calls")
    if calls is not None and not isinstance(calls, list):
        raise _wrong("tool_calls", "should be a list")
    for index, call in enumerate(calls or ()):
        path = f"tool_calls.{index}"
        if not isinstance(call, dict):
            raise _wrong(path, "should be an object")
        kind = "custom" if call.get("type") == "custom" else "function"
        yield _call(call.get(kind), f"{path}.{kind}", _identifier(call.get("id"), f"{path}.id"))
    if not calls and (legacy := message.get("function_call")) is not None:
        yield _call(legacy, "function_call", None)


def _call(function: object, path: str, call_id: str | None) -> Call:
    if not isinstance(function, dict):
        raise _wrong(path, "should be an object with a name and arguments")
    name = function.get("name")
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise _wrong(f"{path}.name", f"should be text of 1 to {MAX_NAME_LENGTH} characters")
    return Call(call_id, name, _arguments(function.get("arguments", function.get("input"))))


def _arguments(given: Any) -> JsonObject:
    """Models do write broken arguments. That is part of the run, so they are kept as they came."""
    if given is None or given == "":
        return {}
    try:
        value = decode(given, _MAX_ARGUMENT_DEPTH) if isinstance(given, str) else given
    except ValidationError:
        value = None
    return value if isinstance(value, dict) else {"x_arguments": given}
