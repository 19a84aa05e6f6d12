"""The fields that all chat formats share: ids, text given whole or in parts, and a call's arguments."""

from typing import Any

from pydantic_core import to_json

from kp_node.intake.json_text import decode
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_NAME_LENGTH, MAX_NESTING
from kp_proto.transcript import Call
from kp_proto.units import JsonObject

# Arguments lie three levels down in a trace, and an exported trace must load again.
_MAX_ARGUMENT_DEPTH = MAX_NESTING - 3
_TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_MEDIA_PARTS = ("image", "image_url", "input_image", "document", "input_file")


def wrong(path: str, message: str) -> ValidationError:
    return ValidationError.of(Issue(path, message))


def below(path: str, error: ValidationError) -> ValidationError:
    """The error of a part, as seen from what holds that part."""
    issue = error.issues[0]
    return wrong(f"{path}.{issue.path}".strip("."), issue.message)


def identifier(value: object, path: str) -> str | None:
    if value is None:
        return None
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
    key = "refusal" if kind == "refusal" else "text"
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


def call_of(function: object, path: str, call_id: str | None) -> Call:
    if not isinstance(function, dict):
        raise wrong(path, "should be an object with a name and arguments")
    name = function.get("name")
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise wrong(f"{path}.name".lstrip("."), f"should be text of 1 to {MAX_NAME_LENGTH} characters")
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
