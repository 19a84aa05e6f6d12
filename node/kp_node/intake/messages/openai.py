"""OpenAI's chat messages, whose shape most other formats borrow, and the items of its Responses API."""

from typing import Any

from kp_node.intake.dialogue import Dialogue, Result, result_of
from kp_node.intake.fields import (
    below,
    call_of,
    first_of,
    identifier,
    list_of,
    object_of,
    result_text,
    text_of,
    wrong,
)
from kp_proto.errors import ValidationError
from kp_proto.transcript import Call
from kp_proto.units import JsonObject

_SILENT_ITEMS = (
    "item_reference",
    "compaction",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)
_IRREGULAR = {
    "program": "program_call",
    "program_output": "program_call_output",
    "tool_search_output": "tool_search_call_output",
    "function_call_result": "function_call_output",
}


def listed_calls(message: JsonObject) -> list[Call]:
    """The calls that an assistant's message lists beside its content."""
    key = "toolCalls" if "toolCalls" in message else "tool_calls"
    calls = []
    for index, listed in enumerate(list_of(message.get(key), key)):
        try:
            calls.append(_listed_call(object_of(listed, "")))
        except ValidationError as error:
            raise below(f"{key}.{index}", error) from None
    if not calls and isinstance(provided := message.get("additional_kwargs"), dict):  # LangChain's
        return listed_calls({key: provided.get(key) for key in ("tool_calls", "function_call")})
    if not calls and (legacy := message.get("function_call")) is not None:
        calls.append(call_of(object_of(legacy, "function_call"), None, path="function_call."))
    return [call for call in calls if call]


def _listed_call(call: JsonObject) -> Call | None:
    kind = "custom" if call.get("type") == "custom" else "function"
    call_id = first_of(call, "id", "toolCallId")
    if isinstance(function := call.get(kind), dict):
        return call_of(function, call_id, path=f"{kind}.")
    for name_key in ("name", "toolName", kind):
        if isinstance(call.get(name_key), str):
            return call_of(call, call_id, name_key)
    raise wrong(kind, "should be an object with a name and arguments")


def tool_result(result: JsonObject, content_key: str, id_key: str) -> Result:
    content = result.get(content_key)
    stated = first_of(result, "is_error", "isError")
    if not isinstance(stated, bool):
        if isinstance(content, dict) and "error_code" in content:
            stated = bool(content["error_code"])
        else:
            stated = result.get("status") in ("error", "failed") or bool(result.get("error")) or None
    return result_of(identifier(result.get(id_key), id_key), result.get("name"), result_text(content), stated)


def _kind(item: JsonObject) -> Any:
    """Most calls have a type that ends in `_call`, and their results one that ends in `_call_output`."""
    kind = item.get("type")
    return _IRREGULAR.get(kind, kind) if isinstance(kind, str) else kind


def is_item(item: JsonObject) -> bool:
    kind = _kind(item)
    return isinstance(kind, str) and (
        kind.endswith(("_call", "_call_output")) or kind in ("reasoning", *_SILENT_ITEMS)
    )


def read_item(dialogue: Dialogue, item: JsonObject) -> None:
    kind = _kind(item)
    if kind == "reasoning":
        # The last two keys are Vercel's and LangChain's, whose parts have the same type.
        key = next((key for key in ("content", "summary", "text", "reasoning") if item.get(key)), "summary")
        if text := text_of(item.get(key), key):
            dialogue.think(text)
    elif kind.endswith("_call_output"):
        key = next((key for key in ("output", "result", "tools") if key in item), "output")
        dialogue.result(tool_result(item, key, "callId" if "callId" in item else "call_id"))
    elif kind.endswith("_call"):
        _read_call(dialogue, kind, item)


def _read_call(dialogue: Dialogue, kind: str, item: JsonObject) -> None:
    call_id = first_of(item, "call_id", "callId")
    if kind not in ("function_call", "custom_tool_call", "mcp_call", "tool_call"):
        given = {key: item[key] for key in ("action", "queries", "code", "operation") if item.get(key)}
        item = item | {"name": kind.removesuffix("_call"), "arguments": item.get("arguments", given)}
    dialogue.call(call_of(item, item.get("id") if call_id is None else call_id))
    if kind not in ("function_call", "tool_call") and call_id is None:  # the provider ran it itself
        key = next((key for key in ("error", "output", "outputs", "results") if item.get(key)), "output")
        dialogue.result(tool_result(item, key, "id"))


PARTS = dict.fromkeys(
    ("reasoning", "function_call", "custom_tool_call", "web_search_call", "file_search_call", "mcp_call"),
    read_item,
)
