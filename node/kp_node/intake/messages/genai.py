"""The message parts of OpenTelemetry's GenAI conventions, and LangChain's blocks of the same names."""

from kp_node.intake.dialogue import Dialogue, result_of
from kp_node.intake.fields import blocks_text, call_of, first_of, identifier
from kp_proto.units import JsonObject


def _call(dialogue: Dialogue, part: JsonObject) -> None:
    if isinstance(details := part.get("server_tool_call"), dict):
        part = {"name": details.get("type"), "arguments": _without_type(details)} | part
    dialogue.call(call_of(part, _id(part)))


def _result(dialogue: Dialogue, part: JsonObject) -> None:
    content = first_of(part, "response", "result", "server_tool_call_response", "output")
    if "server_tool_call_response" in part and isinstance(content, dict):
        content = _without_type(content)
    failed = part.get("status") == "error" or None
    dialogue.result(result_of(_id(part), part.get("name"), blocks_text(content), failed))


def _id(part: JsonObject) -> str | None:
    """Microsoft's Agent Framework lists the run's id before the call's."""
    given = first_of(part, "tool_call_id", "id")
    return identifier(given[-1] if isinstance(given, list) and given else given, "id")


def _without_type(details: JsonObject) -> JsonObject:
    return {key: value for key, value in details.items() if key != "type"}


PARTS = {
    **dict.fromkeys(("tool_call", "server_tool_call", "invalid_tool_call"), _call),
    **dict.fromkeys(("tool_call_response", "server_tool_call_response", "server_tool_result"), _result),
}
