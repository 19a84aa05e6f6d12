"""Arguments, results and requests, taken out of the wrappers that frameworks put round them."""

from typing import Any

from kp_node.intake.fields import blocks_text, embedded
from kp_node.intake.otlp.content import as_text
from kp_proto.units import JsonObject

_TEXT_KEYS = {
    "input": ("messages", "inputs", "input", "question", "query", "prompt", "new_message"),
    "output": ("messages", "outputs", "output", "answer", "raw"),
}
_INNER_KEYS = ("content", "parts", "text")
_SERIALISED_MESSAGE_KEYS = ("kwargs", "data")


def arguments_of(given: Any) -> JsonObject:
    """Arguments that are no object are kept as they came, as in a chat log."""
    if given is None or given == "":
        return {}
    value = embedded(as_text(given))
    return value if isinstance(value, dict) else {"x_arguments": value}


def tool_arguments(text: str) -> JsonObject:
    arguments = arguments_of(text)
    if "input_str" in arguments and "tags" in arguments:  # OpenLLMetry for LangChain
        return arguments_of(arguments.get("inputs") or arguments["input_str"])
    if arguments.keys() == {"args", "kwargs"} and arguments["args"] == []:  # OpenLLMetry's decorator
        return arguments_of(arguments["kwargs"])
    if arguments.get("type") == "tool_call" and "args" in arguments:  # LangChain passes on the whole call
        return arguments_of(arguments["args"])
    return arguments


def tool_result(text: str) -> tuple[str, str, bool]:
    """The result and, from a LangChain ToolMessage, the id of its call and whether that failed."""
    if text.startswith(('[{"text"', '[{"json"')):  # Strands' blocks
        return blocks_text(embedded(text)), "", False
    value = embedded(text) if '"tool_call_id"' in text or '"kwargs"' in text else None
    if isinstance(value, dict) and value.keys() == {"output", "kwargs"}:
        value = value["output"]
        text = as_text(value)
    if isinstance(value, dict):
        for message in (value, *map(value.get, _SERIALISED_MESSAGE_KEYS)):
            if isinstance(message, dict) and message.get("type") == "tool" and "content" in message:
                call_id = as_text(message.get("tool_call_id"))
                return as_text(message["content"]), call_id, message.get("status") == "error"
    return text, "", False


def said(text: str, side: str) -> str:
    """What an agent was asked or answered. State that holds no plain text gives nothing."""
    value = embedded(text)
    while not isinstance(value, str):
        if isinstance(value, list) and value:
            value = value[-1]
        elif isinstance(value, dict):
            keys = (*_TEXT_KEYS[side], *_INNER_KEYS, *_SERIALISED_MESSAGE_KEYS)
            value = next(filter(None, map(value.get, keys)), "")
        else:
            return ""
    return value
