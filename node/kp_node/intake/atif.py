"""Trajectories in Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator

from kp_node.intake.conversation import MessageReader
from kp_node.intake.fields import below, first_of, identifier, list_of, object_of, wrong
from kp_node.intake.own_privacy import privacy_of
from kp_node.intake.traces import Entry, build_trace, definitions_in, moment_of, trace_id
from kp_proto.errors import ValidationError
from kp_proto.units import JsonObject

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}
_DELEGATED = "subagent_trajectories"


def is_trajectory(record: JsonObject) -> bool:
    return str(record.get("schema_version")).startswith("ATIF") and "steps" in record


def read_trajectory(trajectory: JsonObject) -> list[Entry]:
    """A sub-agent's is a trace of its own, in the conversation and under the labels of its parent."""
    return list(_entries(trajectory, None, {}))


def _entries(
    trajectory: JsonObject, conversation: str | None, labels: dict[str, JsonObject]
) -> Iterator[Entry]:
    session = identifier(trajectory.get("session_id"), "session_id")
    agent = object_of(trajectory.get("agent") or {}, "agent")
    prefix = f"{_DELEGATED}." * (len(labels) // 2)
    labels = labels | {
        prefix: trajectory,
        f"{prefix}extra.": object_of(trajectory.get("extra") or {}, "extra"),
    }
    reader, steps = MessageReader(), list_of(trajectory.get("steps"), "steps")
    for index, step in enumerate(steps):
        try:
            for message in _messages(object_of(step, "")):
                reader.extend(message, "")
        except ValidationError as error:
            raise below(f"steps.{index}", error) from None
    if not reader.transcript.fields:
        raise wrong("steps", "should hold at least one message or tool call")
    unit_id = trace_id(session, trajectory.get("trajectory_id"), reader.transcript.fields)
    conversation = conversation or session or unit_id
    trace = build_trace(
        unit_id,
        reader.transcript,
        reader.call_ids,
        {"created_at": moment_of(steps[0].get("timestamp")), **privacy_of(labels)},
        x_conversation_id=conversation,
        x_token_usage=reader.usage.fields(),
        x_tool_definitions=definitions_in([agent.get("tool_definitions")]),
    )
    yield Entry(trace)
    for index, delegated in enumerate(list_of(trajectory.get(_DELEGATED), _DELEGATED)):
        try:
            yield from _entries(object_of(delegated, ""), conversation, labels)
        except ValidationError as error:
            raise below(f"{_DELEGATED}.{index}", error) from None


def _messages(step: JsonObject) -> Iterator[JsonObject]:
    if (role := _ROLES.get(str(step.get("source")))) is None:
        raise wrong("source", "should be system, user or agent")
    if step.get("is_copied_context"):  # an earlier trajectory has it
        return
    content = step.get("message") or []
    parts = content if isinstance(content, list) else [content]
    if reasoning := step.get("reasoning_content"):
        parts = [{"type": "thinking", "thinking": reasoning}, *parts]
    calls = [object_of(call, "tool_calls") for call in list_of(step.get("tool_calls"), "tool_calls")]
    listed = [call | {"id": call.get("tool_call_id"), "name": call.get("function_name")} for call in calls]
    yield {"role": role, "content": parts, "tool_calls": listed, "usage": step.get("metrics")}
    observation = object_of(step.get("observation") or {}, "observation")
    for given in list_of(observation.get("results"), "observation.results"):
        result = object_of(given, "observation.results")
        extra = object_of(result.get("extra") or {}, "observation.results.extra")
        if calls or result.get("content"):
            yield {
                "role": "tool" if role == "assistant" else "system",
                "content": result.get("content"),
                "tool_call_id": result.get("source_call_id"),
                "is_error": first_of(extra, "is_error", "tool_result_is_error"),
            }
