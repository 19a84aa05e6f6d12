"""The one tool sequence that a conversation gives. It depends on that conversation alone."""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple, NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from kp_proto.limits import MAX_PATTERN_CALLS

Stages = tuple[tuple[tuple[str, ...], bool], ...]
"""For each stage, its tools and whether it follows a failed call."""


class ToolSequence(NamedTuple):
    stages: Stages
    success: bool | None
    milliseconds: float | None


class _Tool(TypedDict):
    name: str


class _Step(TypedDict):
    type: str
    tool: NotRequired[_Tool]
    latency_ms: NotRequired[float]
    x_group: NotRequired[int]


class _Metadata(TypedDict):
    success: bool
    x_outcome_unknown: NotRequired[bool]


class _Outline(TypedDict):
    """All that is read of a trace. Its text is never even parsed."""

    metadata: _Metadata
    steps: list[_Step]


_OUTLINE = TypeAdapter(_Outline)


def sequence_of(traces: Iterable[str], names: Mapping[str, str]) -> ToolSequence:
    """Repeats are collapsed, parallel calls grouped, and tools renamed by `names`, or else dropped."""
    groups: list[tuple[list[_Step], bool]] = []
    success = None
    for text in traces:
        trace = _OUTLINE.validate_json(text)
        groups += _groups(trace["steps"], names)
        if not trace["metadata"].get("x_outcome_unknown"):
            success = trace["metadata"]["success"]

    stages: list[tuple[tuple[str, ...], bool]] = []
    room, milliseconds = MAX_PATTERN_CALLS, None
    for calls, recovery in groups:
        if latencies := [call["latency_ms"] for call in calls if "latency_ms" in call]:
            milliseconds = (milliseconds or 0) + max(latencies)
        tools = tuple(dict.fromkeys(names[call["tool"]["name"]] for call in calls))
        repeat = stages and stages[-1][0] == tools and (stages[-1][1] or not recovery)
        if room > 0 and not repeat:
            stages.append((tools[:room], recovery and bool(stages)))
            room -= len(tools)
    return ToolSequence(tuple(stages), success, milliseconds)


def _groups(steps: list[_Step], allowed_tools: Container[str]) -> list[tuple[list[_Step], bool]]:
    groups: list[tuple[list[_Step], bool]] = []
    recovery, last_group = False, None
    for step in steps:
        recovery = recovery or step["type"] == "error_recovery"
        # KnowledgePulse SDK users put the call that recovers in the recovery step itself.
        is_call = step["type"] in ("tool_call", "error_recovery") and "tool" in step
        if not is_call or step["tool"]["name"] not in allowed_tools:
            continue
        if last_group is not None and step.get("x_group") == last_group:
            groups[-1][0].append(step)
        else:
            groups.append(([step], recovery))
        recovery, last_group = False, step.get("x_group")
    return groups
