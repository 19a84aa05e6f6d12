"""The content blocks of Anthropic's Messages API."""

from kp_node.intake.dialogue import Dialogue
from kp_node.intake.fields import call_of, first_of, text_of
from kp_node.intake.messages.openai import tool_result
from kp_proto.units import JsonObject


def _call(dialogue: Dialogue, block: JsonObject) -> None:
    dialogue.call(call_of(block, block.get("id")))


def read_result(dialogue: Dialogue, block: JsonObject) -> None:
    """Also for the tools that the provider runs, each of which has its own `…_tool_result` type."""
    dialogue.result(tool_result(block, "content", "tool_use_id"))


def _thinking(dialogue: Dialogue, block: JsonObject) -> None:
    dialogue.think(text_of(first_of(block, "thinking", "content"), "thinking"))


def ignore(_dialogue: Dialogue, _block: JsonObject) -> None:
    pass


PARTS = {
    **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), _call),
    "tool_result": read_result,
    "thinking": _thinking,
    "redacted_thinking": ignore,
}
