"""Tool definitions on disk: a tools.json, which usually stands beside its SKILL.md."""

from pathlib import Path

from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_DEFINITIONS_BYTES
from kp_proto.tools import Tool, parse_tools
from kp_runtime.files import decode_text
from kp_runtime.inputs import open_input

TOOLS_FILE = "tools.json"


def read_tools_file(path: Path) -> tuple[Tool, ...]:
    with open_input(path) as file:
        content = file.read(MAX_DEFINITIONS_BYTES + 1)
    try:
        if len(content) > MAX_DEFINITIONS_BYTES:
            raise ValidationError(f"tool definitions have at most {MAX_DEFINITIONS_BYTES:,} bytes")
        return parse_tools(decode_text(content))
    except ValidationError as error:
        raise ValidationError(f"{path}: {error}") from None


def tools_beside(skill_file: Path) -> tuple[Tool, ...] | None:
    """None if the skill's folder has no tools.json."""
    path = skill_file.with_name(TOOLS_FILE)
    return read_tools_file(path) if path.exists() else None
