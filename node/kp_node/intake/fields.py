"""The fields that all chat formats share: ids, text given whole or in parts, and a call's arguments."""

from typing import Any

from pydantic_core import to_json

from kp_node.intake.json_text import decode, has_too_many_values
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_NAME_LENGTH, MAX_NESTING
from kp_proto.transcript import Call
from kp_proto.units import JsonObject

# Arguments lie three levels down in a trace, and an exported trace must load again.
_MAX_EMBEDDED_DEPTH = MAX_NESTING - 3
_TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_MEDIA_PARTS = ("image", "image_url", "input_image", "document", "input_file")
_BLOCKS = ("text", "json", "image", "document", "video")
_REMNANT_KEYS = {"arguments", "id", "index", "type"}


def wrong(path: str, message: str) -> ValidationError:
    return ValidationError.of(Issue(path, message))


def below(path: str, error: ValidationError) -> ValidationError:
    """The error of a part, as seen from what holds that part."""
    issue = error.issues[0]
    return wrong(f"{path}.{issue.path}".strip("."), issue.message)


def identifier(value: object, path: str) -> str | None:
    if value is None or type(value) is str:
        return value or None
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise wrong(path, "should be a string or a number")
    # A data frame writes 17 as 17.0 once its column has a gap, and both must name one conversation.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value) or None


def text_of(content: object, path: str = "content") -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "\n".join(part_text(part, f"{path}.{index}") for index, part in enumerate(content))
    raise wrong(path, "should be text, a list of parts or null")


def part_text(part: object, path: str) -> str:
    if isinstance(part, str):
        return part
    if not isinstance(part, dict) or not isinstance(kind := part.get("type", "text"), str):
        raise wrong(path, "should be text or an object with a type")
    if kind not in _TEXT_PARTS:
        return f"[{kind}]"
    key = "refusal" if "refusal" in part and kind == "refusal" else "text"
    if key not in part and "content" in part:  # as OpenTelemetry has it
        key = "content"
    if not isinstance(text := part.get(key), str):
        raise wrong(f"{path}.{key}", "should be text")
    return text


def result_text(content: object) -> str:
    """Logs often hold what the tool returned, rather than the text that the model was sent."""
    if isinstance(content, str | None) or (
        isinstance(content, list) and content and all(map(_is_part, content))
    ):
        return text_of(content)
    return to_json(content).decode()


def _is_part(part: object) -> bool:
    if not isinstance(part, dict):
        return False
    if part.get("type") in _MEDIA_PARTS:
        return any(key in part for key in ("source", "image_url", "file_id", "file_data", "file_url"))
    return part.get("type") in _TEXT_PARTS[:3] and isinstance(part.get("text"), str)


def blocks_text(content: object) -> str:
    """A result that may be a list of blocks with no type, as Bedrock's and Gemini's are."""
    if isinstance(content, list) and content and all(map(_is_block, content)):
        blocks = (next(iter(block.items())) for block in content)
        return "\n".join(result_text(held) if key in ("text", "json") else f"[{key}]" for key, held in blocks)
    return result_text(content)


def _is_block(block: object) -> bool:
    return isinstance(block, dict) and len(block) == 1 and not block.keys().isdisjoint(_BLOCKS)


def object_of(value: object, path: str) -> JsonObject:
    if not isinstance(value, dict):
        raise wrong(path, "should be an object")
    return value


def list_of(value: object, path: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise wrong(path, "should be a list")
    return value or []


def objects_in(holder: JsonObject, key: str) -> list[JsonObject]:
    return [object_of(each, f"{key}.{index}") for index, each in enumerate(list_of(holder.get(key), key))]


def first_of(holder: JsonObject, *keys: str) -> Any:
    """The value of the first key that has one, for fields that versions of a format name differently."""
    for key in keys:
        if (value := holder.get(key)) is not None:
            return value
    return None


def call_of(holder: JsonObject, call_id: object, name_key: str = "name", path: str = "") -> Call | None:
    """None for the nameless remnant that a streamed reply can leave."""
    name = holder.get(name_key)
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
        if name in ("", None) and (name_key in holder or holder.keys() <= _REMNANT_KEYS):
            return None
        raise wrong(path + name_key, f"should be text of 1 to {MAX_NAME_LENGTH} characters")
    given = holder["arguments"] if "arguments" in holder else first_of(holder, "input", "args", "parameters")
    return Call(identifier(call_id, "id"), name, arguments_of(given))


def arguments_of(given: Any) -> JsonObject:
    """Models do write broken arguments. That is part of the run, so they are kept as they came."""
    if given is None or given == "":
        return {}
    try:
        value = decode(given, _MAX_EMBEDDED_DEPTH) if isinstance(given, str) else given
    except ValidationError:
        value = None
    return value if isinstance(value, dict) else {"x_arguments": given}


def embedded(value: Any) -> Any:
    """The object or array that a text holds as JSON, or else the text: exporters cut long values."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "[") or has_too_many_values(value):
        return value
    try:
        return decode(value, _MAX_EMBEDDED_DEPTH)
    except ValidationError:
        return value
