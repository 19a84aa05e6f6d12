"""Tool definitions, read from the JSON that OpenAI, Anthropic, Gemini, Bedrock and MCP use."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_DEFINITIONS_BYTES, MAX_NESTING, MAX_TOOLS
from kp_proto.names import NAME_RULE, is_name

_TOO_LARGE = f"tool definitions have at most {MAX_DEFINITIONS_BYTES:,} bytes"
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Keys under which a request, a response or one entry of a list holds more definitions.
_WRAPPERS = (
    *("tools", "functions", "functionDeclarations", "function_declarations"),
    *("result", "function", "custom", "toolSpec"),
)
_SCHEMA_KEYS = (
    *("parameters", "input_schema", "inputSchema"),
    *("parametersJsonSchema", "parameters_json_schema"),
)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """A JSON Schema of the arguments, or empty."""

    def arguments(self) -> dict[str, str]:
        """The name and description of each top-level argument."""
        properties = self.parameters.get("properties")
        if not isinstance(properties, dict):
            return {}
        described = {
            name: schema.get("description") for name, schema in properties.items() if isinstance(schema, dict)
        }
        return {name: text if isinstance(text, str) else "" for name, text in described.items()}

    def estimated_tokens(self) -> int:
        """What the definition costs in a prompt, at the usual four bytes of JSON to a token."""
        return len(json.dumps(self.to_dict(), ensure_ascii=False).encode(errors="replace")) // 4

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


def words_in(name: str) -> list[str]:
    """The words of a name in any style: `mcp__mail__sendHTMLMail` has five."""
    return [word.lower() for word in _WORD_BREAK.split(name) if word]


def parse_tools(text: str) -> tuple[Tool, ...]:
    """The definitions in a tools.json, in its order."""
    if len(text.encode(errors="replace")) > MAX_DEFINITIONS_BYTES:
        raise ValidationError(_TOO_LARGE)
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValidationError(f"line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise ValidationError("the JSON is nested too deeply, or holds too long a number") from None
    return read_tools(document)


def read_tools(document: object) -> tuple[Tool, ...]:
    """The definitions in a list of tools, or in a request or a `tools/list` answer that holds one.

    A provider's built-in tool that has no name, such as Gemini's `googleSearch`, is left out.
    """
    tools: dict[str, Tool] = {}
    for place, tool in _definitions(document, "", 0):
        if tools.setdefault(tool.name, tool) != tool:
            raise ValidationError(f"{place}: {tool.name!r} is defined twice, differently; keep one")
        if len(tools) > MAX_TOOLS:
            raise ValidationError(f"a skill has at most {MAX_TOOLS:,} tools; split it in two")
    return tuple(tools.values())


def dump_tools(tools: Iterable[Tool], indent: int | None = None) -> str:
    """What `parse_tools` reads back."""
    compact = None if indent else (",", ":")
    text = json.dumps([t.to_dict() for t in tools], ensure_ascii=False, indent=indent, separators=compact)
    content = text.encode(errors="replace")  # JSON can carry half of a surrogate pair, which UTF-8 cannot
    if len(content) > MAX_DEFINITIONS_BYTES:
        raise ValidationError(_TOO_LARGE)
    return content.decode()


def definition_digest(skill_md: str, tools: str) -> bytes:
    """Names one definition of a shared model: its SKILL.md, and its tools as `dump_tools` wrote them."""
    return hashlib.sha256(hashlib.sha256(skill_md.encode()).digest() + tools.encode()).digest()


def _definitions(node: object, place: str, depth: int) -> Iterator[tuple[str, Tool]]:
    where = place or "the top level"
    if depth > MAX_NESTING:
        raise ValidationError(f"the JSON is nested more than {MAX_NESTING} levels deep")
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _definitions(item, f"{place}[{index}]", depth + 1)
    elif isinstance(node, str) and place:
        yield where, _tool({"name": node}, where)
    elif not isinstance(node, dict):
        raise ValidationError(f"{where}: should be a tool definition, or a list of them")
    elif isinstance(bedrock := node.get("toolConfig"), dict) and "tools" in bedrock:
        yield from _definitions(bedrock, f"{place}.toolConfig".lstrip("."), depth + 1)
    elif wrappers := [key for key in _WRAPPERS if isinstance(node.get(key), list | dict)]:
        for key in wrappers:
            yield from _definitions(node[key], f"{place}.{key}".lstrip("."), depth + 1)
    elif isinstance(node.get("name"), str) or not node.keys().isdisjoint(("description", *_SCHEMA_KEYS)):
        yield where, _tool(node, where)
    elif node and all(isinstance(value, dict) and "name" in value for value in node.values()):
        for key, value in node.items():
            yield from _definitions(value, f"{place}.{key[:60]}".lstrip("."), depth + 1)
    elif not (place and _is_built_in(node)):
        raise ValidationError(f"{where}: found no `name`, and no `tools` that lists definitions")


def _is_built_in(node: dict[str, Any]) -> bool:
    """OpenAI writes one as {"type": "web_search"}, and Gemini as {"googleSearch": {}}."""
    if "type" in node:
        return node["type"] not in ("function", "custom")
    return bool(node) and all(isinstance(value, dict | None) for value in node.values())


def _tool(node: dict[str, Any], where: str) -> Tool:
    if not is_name(node.get("name")):
        raise ValidationError(f"{where}: a tool's `name` should be {NAME_RULE}")
    description = node.get("description") or node.get("title") or ""
    if not isinstance(description, str):
        raise ValidationError(f"{where}: the description of {node['name']!r} should be text")
    schema: object = next((node[key] for key in _SCHEMA_KEYS if node.get(key)), {})
    if isinstance(schema, dict) and schema.keys() == {"json"}:  # as Bedrock wraps it
        schema = schema["json"]
    if not isinstance(schema, dict):
        raise ValidationError(f"{where}: the parameters of {node['name']!r} should be a JSON Schema object")
    if _depth(schema) > MAX_NESTING:
        raise ValidationError(f"{where}: the parameters are nested more than {MAX_NESTING} levels deep")
    return Tool(node["name"], description, schema)


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth
