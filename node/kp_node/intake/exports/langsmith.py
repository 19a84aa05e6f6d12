"""LangSmith's runs, one to a record or nested under `child_runs`."""

from collections.abc import Iterator

from kp_node.intake.exports.spans import attributes_in, labels_in, raw_span
from kp_node.intake.fields import embedded, first_of, list_of, object_of
from kp_node.intake.otlp.wire import RawSpan
from kp_proto.units import JsonObject

_KINDS = {"llm": "LLM", "tool": "TOOL"}


def recognises(record: JsonObject) -> bool:
    return isinstance(record.get("run_type"), str)


def spans_of(run: JsonObject, parent: object = None, trace: object = None) -> Iterator[RawSpan]:
    own = first_of(run, "id", "run_id")
    parent = run.get("parent_run_id") or parent
    trace = run.get("trace_id") or trace or (None if parent else own)
    extra = attributes_in(run.get("extra"))
    metadata = attributes_in(extra.get("metadata") or run.get("custom_metadata") or run.get("metadata"))
    kind = _KINDS.get(str(run.get("run_type")), "CHAIN")
    inputs, outputs = embedded(run.get("inputs")), embedded(run.get("outputs"))
    usage = attributes_in(attributes_in(outputs).get("usage_metadata") or metadata.get("usage_metadata"))
    if kind == "TOOL":
        inputs, outputs = _unwrapped(inputs, "input"), _unwrapped(outputs, "output")
    attributes = {
        **labels_in(metadata),
        "openinference.span.kind": kind,
        # The run's own `session_id` is its project.
        "session.id": first_of(metadata, "session_id", "thread_id", "conversation_id"),
        "user.id": metadata.get("user_id"),
        "input.value": inputs,
        "output.value": outputs,
        "tool.id": extra.get("tool_call_id"),
        "gen_ai.tool.definitions": attributes_in(extra.get("invocation_params")).get("tools"),
        "gen_ai.usage.input_tokens": run.get("prompt_tokens") or usage.get("input_tokens"),
        "gen_ai.usage.output_tokens": run.get("completion_tokens") or usage.get("output_tokens"),
    }
    yield raw_span(
        trace=trace,
        span=own,
        parent=parent,
        name=run.get("name"),
        times=(run.get("start_time"), run.get("end_time")),
        error=run.get("error") or None,
        attributes=attributes,
    )
    for child in list_of(run.get("child_runs"), "child_runs"):
        yield from spans_of(object_of(child, "child_runs"), own, trace)


def _unwrapped(value: object, key: str) -> object:
    """Inputs and outputs must be objects, so the tracer wraps anything else."""
    if not isinstance(value, dict) or value.keys() != {key}:
        return value
    return value if key == "input" and not isinstance(embedded(value[key]), dict) else value[key]
