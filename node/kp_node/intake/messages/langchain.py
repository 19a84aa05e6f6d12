"""LangChain's messages, as `model_dump`, `messages_to_dict` and `dumpd` write them."""

from kp_node.intake.fields import first_of, list_of
from kp_proto.units import JsonObject

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}


def is_message(message: JsonObject) -> bool:
    return _role(message) is not None


def as_chat_message(message: JsonObject) -> JsonObject:
    fields = _fields(message)
    chat = fields | {"role": _role(message), "usage": fields.get("usage_metadata")}
    calls = [call for key in ("tool_calls", "invalid_tool_calls") for call in list_of(fields.get(key), key)]
    return chat | {"tool_calls": calls}


def _fields(message: JsonObject) -> JsonObject:
    wrapped = first_of(message, "kwargs", "data")
    return wrapped if isinstance(wrapped, dict) and "content" not in message else message


def _role(message: JsonObject) -> object:
    kind, fields = message.get("type"), _fields(message)
    if kind == "constructor" and isinstance(path := message.get("id"), list) and path:
        kind = path[-1]
    if not isinstance(kind, str) or "content" not in fields:
        return None
    kind = kind.lower().removesuffix("chunk").removesuffix("message")
    return fields.get("role") if kind == "chat" else _ROLES.get(kind)
