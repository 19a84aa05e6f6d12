"""The content blocks of Bedrock's Converse API, which Strands Agents uses too."""

from kp_node.intake.dialogue import Dialogue, result_of
from kp_node.intake.fields import blocks_text, call_of, identifier, object_of, text_of
from kp_proto.units import JsonObject


def _call(dialogue: Dialogue, block: JsonObject) -> None:
    call = object_of(block["toolUse"], "toolUse")
    dialogue.call(call_of(call, call.get("toolUseId"), path="toolUse."))


def _result(dialogue: Dialogue, block: JsonObject) -> None:
    result = object_of(block["toolResult"], "toolResult")
    call_id = identifier(result.get("toolUseId"), "toolResult.toolUseId")
    failed = result.get("status") == "error" or None
    dialogue.result(result_of(call_id, None, blocks_text(result.get("content")), failed))


def _reasoning(dialogue: Dialogue, block: JsonObject) -> None:
    if isinstance(
        reasoning := object_of(block["reasoningContent"], "reasoningContent").get("reasoningText"), dict
    ):
        dialogue.think(text_of(reasoning.get("text"), "reasoningContent.reasoningText.text"))


KEYS = {"toolUse": _call, "toolResult": _result, "reasoningContent": _reasoning}
