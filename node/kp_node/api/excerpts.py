"""Search results cut down for a model to read."""

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any

from kp_proto.limits import MAX_MCP_LENGTH

_CUTS = ((1000, 50), (300, 30), (150, 15), (60, 10))  # characters of a text, and items of a list or object


def excerpts_of(units: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The units in at most MAX_MCP_LENGTH characters of JSON. One that was cut has `x_shortened`."""
    excerpts, room = [], MAX_MCP_LENGTH
    for number, unit in enumerate(units):
        excerpt = _excerpt(unit, room // (len(units) - number))
        if _length(excerpt) > room:
            excerpt = {"id": unit["id"][:200], "@type": unit["@type"], "x_shortened": True}
        if (room := room - _length(excerpt)) < 0:
            break
        excerpts.append(excerpt)
    return excerpts


def _excerpt(unit: dict[str, Any], room: int) -> dict[str, Any]:
    if _length(unit) <= room:
        return unit
    kept = {key: value for key, value in unit.items() if not key.startswith("x_")}
    if steps := kept.pop("steps", None):
        kept["x_tool_calls"] = [step["tool"]["name"] for step in steps if step.get("tool")]
    for cut in _CUTS:
        excerpt = {key: _cut(value, *cut) for key, value in kept.items()}
        excerpt |= {"id": unit["id"], "x_shortened": True}
        if _length(excerpt) <= room:
            break
    return excerpt


def _cut(value: Any, characters: int, items: int) -> Any:
    if isinstance(value, str) and len(value) > characters:
        return value[:characters] + "…"
    if isinstance(value, list):
        return [_cut(item, characters, items) for item in value[:items]]
    if isinstance(value, dict):
        return {key: _cut(item, characters, items) for key, item in islice(value.items(), items)}
    return value


def _length(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False))
