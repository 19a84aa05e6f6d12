"""The tools that a set of traces shows, as a draft for the operator to read."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from kp_node.skills.skill_files import front_matter
from kp_proto.limits import MAX_TOOLS
from kp_proto.names import is_name
from kp_proto.skill_md import with_settings
from kp_proto.tools import Tool
from kp_proto.units import ReasoningTrace, Step

# How frameworks answer a call to a tool that does not exist.
_NO_SUCH_TOOL = re.compile(
    r"not a valid (tool|function)|(unknown|invalid|unrecogni[sz]ed|unavailable|no such) (tool|function)\b"
    r"|(tool|function)\W+(\S+\W+)?(was |is )?(not found|not available|not registered|does not exist)",
    re.IGNORECASE,
)
_REFUSAL_LENGTH = 300
_ARGUMENT_NAME = re.compile(r"[^\W\d][\w-]{0,63}")
_USUAL_ARGUMENT = 0.1  # A rarer one is probably a model's slip, or a key that is itself data.
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_BODY = """
Drafted from logs. Say here what the skill is for, and give each tool in tools.json a description: they are
what matches your tools to a shared model's. Nothing leaves while `privacy_level` is `private`.
"""


@dataclass
class _Calls:
    accepted: int = 0
    arguments: defaultdict[str, Counter[str | None]] = field(default_factory=lambda: defaultdict(Counter))
    """For each argument of the accepted calls, how often it had each JSON type."""

    def schema(self) -> dict[str, Any]:
        usual = {
            name: types
            for name, types in self.arguments.items()
            if types.total() >= _USUAL_ARGUMENT * self.accepted and _ARGUMENT_NAME.fullmatch(name)
        }
        properties = {name: _typed([kind for kind in types if kind]) for name, types in usual.items()}
        required = [name for name, types in usual.items() if types.total() == self.accepted]
        return {"type": "object", "properties": properties, "required": required} if usual else {}


@dataclass(frozen=True)
class Draft:
    traces: int
    tools: list[Tool]
    calls: dict[str, int]
    defined: frozenset[str]
    """The tools whose definitions the logs carry. The others' arguments are inferred from their calls."""
    made_up: list[str]
    """Names that a model called, but that no agent had."""
    beyond_limit: int


def draft_tools(traces: Iterable[ReasoningTrace]) -> Draft:
    definitions: dict[str, Tool] = {}
    calls: defaultdict[str, _Calls] = defaultdict(_Calls)
    count = 0
    for trace in traces:
        count += 1
        offered = {tool.name: tool for tool in trace.x_tool_definitions or () if is_name(tool.name)}
        for name, tool in offered.items():
            definitions[name] = Tool(name, tool.description or "", tool.parameters or {})
        results = {step.x_result_of: step for step in trace.steps if step.x_result_of is not None}
        for step in trace.steps:
            if step.type == "tool_call" and step.tool:
                unlisted = bool(offered) and step.tool.name not in offered
                _count(calls[step.tool.name], step, results.get(step.step_id), unlisted)

    real = {name for name, found in calls.items() if found.accepted and is_name(name)}
    names = sorted(real | definitions.keys(), key=lambda name: (-calls[name].accepted, name))
    kept = sorted(names[:MAX_TOOLS])
    return Draft(
        traces=count,
        tools=[definitions.get(name) or Tool(name, "", calls[name].schema()) for name in kept],
        calls={name: calls[name].accepted for name in kept},
        defined=frozenset(definitions),
        made_up=sorted(calls.keys() - set(names)),
        beyond_limit=len(names) - len(kept),
    )


def private_skill_md(name: str) -> str:
    text = front_matter(name, f"What the agents of {name} do") + _BODY
    return with_settings(text, {"privacy_level": "private", "knowledge_capture": True})


def _count(calls: _Calls, call: Step, result: Step | None, unlisted: bool) -> None:
    """A tool that the agent was not offered is real only if it worked: a shortlist may have left it out."""
    answer = (result and result.content) or call.output_summary or ""
    failed = call.x_failed or (result and result.x_failed)
    if _NO_SUCH_TOOL.search(answer[:_REFUSAL_LENGTH]) or (unlisted and (failed or not answer)):
        return
    calls.accepted += 1
    for name, value in (call.input or {}).items():
        calls.arguments[name][_JSON_TYPES.get(type(value))] += 1


def _typed(kinds: list[str]) -> dict[str, Any]:
    return {"type": kinds[0]} if len(kinds) == 1 else {}
