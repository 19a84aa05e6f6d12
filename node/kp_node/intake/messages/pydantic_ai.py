"""Pydantic AI's requests and responses, as `all_messages_json` writes them."""

from kp_node.intake.dialogue import Dialogue, result_of
from kp_node.intake.fields import call_of, identifier, list_of, object_of, result_text, text_of, wrong
from kp_proto.units import JsonObject


def is_message(message: JsonObject) -> bool:
    return message.get("kind") in ("request", "response") and "parts" in message


def read_message(dialogue: Dialogue, message: JsonObject) -> None:
    dialogue.end_reply()
    dialogue.instruct(text_of(message.get("instructions"), "instructions"))
    dialogue.conversation = dialogue.conversation or identifier(
        message.get("conversation_id"), "conversation_id"
    )
    dialogue.usage.add(message.get("usage"))
    for index, part in enumerate(list_of(message["parts"], "parts")):
        _read_part(dialogue, object_of(part, f"parts.{index}"), f"parts.{index}.")


def _read_part(dialogue: Dialogue, part: JsonObject, path: str) -> None:
    kind, content, name = part.get("part_kind"), part.get("content"), part.get("tool_name")
    call_id = identifier(part.get("tool_call_id"), f"{path}tool_call_id")
    if not isinstance(kind, str):
        raise wrong(f"{path}part_kind", "should be text")
    if kind.endswith("tool-call"):
        dialogue.call(call_of(part, call_id, "tool_name", path))
    elif kind.endswith("tool-return") or (kind == "retry-prompt" and name):
        failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success", "skipped") or None
        dialogue.result(result_of(call_id, name, result_text(content), failed))
    elif kind == "user-prompt":
        items = content if isinstance(content, list) else [content]
        texts = (f"[{item.get('kind')}]" if isinstance(item, dict) else result_text(item) for item in items)
        dialogue.prompt("user", "\n".join(texts))
    elif kind in ("system-prompt", "retry-prompt", "retry-feedback"):
        dialogue.prompt("system", result_text(content))
    elif kind == "thinking":
        dialogue.think(text_of(content, f"{path}content"))
    elif kind == "text":
        dialogue.say(text_of(content, f"{path}content"))
    elif "tool_call_id" in part:
        raise wrong(f"{path}part_kind", "is a kind of call or result that cannot be read")
