"""A pattern or SOP, rebuilt from the fields that may leave. A field that is not named here stays behind."""

import hashlib
from typing import Any, Final

from kp_node.sharing.scrubbing.redactor import Redactor, Scrubbed
from kp_proto.units import CONTEXT, ExpertSOP, ToolCallPattern, parse_unit

ANONYMOUS: Final = "anonymous"

# How a field leaves: as it is (numbers and closed lists of words), as scrubbed text, or as scrubbed JSON.
# A dict is a part with those fields, a list repeats its one shape, and _ANY stands for the author's keys.
_FIXED, _TEXT, _TEMPLATE, _ANY = "fixed", "text", "template", "*"

_METADATA = {
    "created_at": _FIXED,
    "task_domain": _TEXT,
    "success": _FIXED,
    "quality_score": _FIXED,
    "visibility": _FIXED,
    "privacy_level": _FIXED,
}
_PATTERN = {
    "name": _TEXT,
    "description": _TEXT,
    "metadata": _METADATA,
    "trigger_conditions": {"task_types": [_TEXT], "required_tools": [_TEXT]},
    "tool_sequence": [
        {
            "step": _TEXT,
            "execution": _FIXED,
            "tools": [{"name": _TEXT, "query_template": _TEXT, "input_template": _TEMPLATE}],
            "condition": _TEXT,
        }
    ],
    "performance": {"avg_ms": _FIXED, "success_rate": _FIXED, "uses": _FIXED},
}
_SOP = {
    "name": _TEXT,
    "domain": _TEXT,
    "metadata": _METADATA,
    "source": {"type": _FIXED},
    "decision_tree": [
        {
            "step": _TEXT,
            "instruction": _TEXT,
            "criteria": {_ANY: _TEXT},
            "conditions": {_ANY: {"action": _TEXT, "sla_min": _FIXED}},
            "tool_suggestions": [{"name": _TEXT, "when": _TEXT}],
        }
    ],
}
_KINDS = {"id": "id", "validation": "test_cases", "credentials": "credentials", "expert_id": "author"}


def scrub_unit(unit: ToolCallPattern | ExpertSOP) -> Scrubbed:
    """The unit as it would leave: anonymous, dated to the day, and named by a hash of what is left."""
    is_sop = isinstance(unit, ExpertSOP)
    redactor = _redactor(unit)
    fields = unit.model_dump(mode="json", exclude_none=True, exclude={"context", "type"})
    kept = _kept(redactor, "", fields, _SOP if is_sop else _PATTERN)
    kept["metadata"]["created_at"] = f"{unit.metadata.created_at[:10]}T00:00:00Z"
    if is_sop:
        kept["source"] |= {"expert_id": ANONYMOUS, "credentials": []}
    prefix = "kp:sop:" if is_sop else "kp:pattern:"
    result = parse_unit({"@context": CONTEXT, "@type": unit.type, "id": prefix} | kept)
    result.id += hashlib.sha256(result.to_json().encode()).hexdigest()[:32]
    return Scrubbed(result.to_json(), redactor.removed)


def _redactor(unit: ToolCallPattern | ExpertSOP) -> Redactor:
    ids = [unit.metadata.agent_id or "", *(unit.metadata.validated_by or [])]
    if isinstance(unit, ExpertSOP):
        return Redactor([unit.source.expert_id], ids + unit.source.credentials)
    return Redactor([], ids)


def _kept(redactor: Redactor, path: str, value: Any, shape: Any, label: str = "") -> Any:
    if shape == _FIXED:
        return value
    if shape == _TEXT:
        return redactor.text(path, value, label)
    if shape == _TEMPLATE:
        return redactor.template(path, value)
    if isinstance(shape, list):
        return [_kept(redactor, f"{path}.{index}", item, shape[0]) for index, item in enumerate(value)]
    if _ANY in shape:
        return redactor.mapping(
            path, value, lambda at, item, key: _kept(redactor, at, item, shape[_ANY], key)
        )
    kept = {}
    for name, item in value.items():
        place = f"{path}.{name}" if path else name
        if name in shape:
            kept[name] = _kept(redactor, place, item, shape[name])
        else:
            redactor.drop(place, "extension" if name.startswith("x_") else _KINDS.get(name, "identity"), item)
    return kept
