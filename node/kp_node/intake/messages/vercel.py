"""The Vercel AI SDK's model messages, and its UI messages, which keep each result with its call."""

from collections.abc import Iterator

from kp_node.intake.dialogue import Dialogue, result_of
from kp_node.intake.fields import call_of, first_of, identifier, list_of, object_of, result_text
from kp_node.intake.messages.anthropic import ignore
from kp_proto.units import JsonObject

_STEP = {"type": "step-start"}
_OUTPUT_TYPES = ("text", "json", "content", "error-text", "error-json", "execution-denied")


def is_ui_call(part: object) -> bool:
    if not isinstance(part, dict) or not isinstance(kind := part.get("type"), str):
        return False
    return kind in ("tool-invocation", "dynamic-tool") or (kind.startswith("tool-") and "state" in part)


def _is_data(part: object) -> bool:
    """An application's own data for its interface, which no model said or saw."""
    return isinstance(part, dict) and str(part.get("type")).startswith("data-")


def ui_parts(message: JsonObject) -> Iterator[object]:
    """The parts of a reply, with the start of each step marked. Unless a log says so, no calls share one."""
    parts = [part for part in list_of(message.get("parts"), "parts") if not _is_data(part)]
    if not any(map(is_ui_call, parts)) and (
        calls := list_of(message.get("toolInvocations"), "toolInvocations")
    ):
        parts = [{"type": "tool-invocation", "toolInvocation": call} for call in calls]
        parts.append(message.get("content") or "")
    marked, previous = _STEP in parts, None
    for index, part in enumerate(parts):
        if not marked and is_ui_call(part):
            step = object_of(part.get("toolInvocation", part), "toolInvocation").get("step", f"part {index}")
            if previous not in (None, step):
                yield _STEP
            previous = step
        yield part


def read_ui_call(dialogue: Dialogue, part: JsonObject) -> None:
    used = object_of(part.get("toolInvocation", part), "toolInvocation")
    named = {"toolName": part["type"].removeprefix("tool-"), "args": used.get("rawInput")} | used
    call = call_of(named, used.get("toolCallId"), "toolName")
    state = used.get("state")
    if call and state in ("result", "output-available", "output-error", "output-denied"):
        text = result_text(first_of(used, "errorText", "output", "result"))
        failed = state in ("output-error", "output-denied") or None
        dialogue.call(call, result_of(call.id, call.name, text, failed))
    else:
        dialogue.call(call)


def _call(dialogue: Dialogue, part: JsonObject) -> None:
    dialogue.call(call_of(part, part.get("toolCallId"), "toolName"))


def _result(dialogue: Dialogue, part: JsonObject) -> None:
    output = first_of(part, "output", "result", "error")
    failed = part.get("isError") is True or part["type"] == "tool-error"
    if isinstance(output, dict) and output.get("type") in _OUTPUT_TYPES and "text" not in output:
        failed = failed or output["type"].startswith(("error", "execution-denied"))
        output = first_of(output, "value", "reason")
    call_id = identifier(part.get("toolCallId"), "toolCallId")
    dialogue.result(result_of(call_id, part.get("toolName"), result_text(output), failed or None))


def _step(dialogue: Dialogue, _part: JsonObject) -> None:
    dialogue.end_reply()


PARTS = {
    "tool-call": _call,
    **dict.fromkeys(("tool-result", "tool-error"), _result),
    "step-start": _step,
    **dict.fromkeys(("tool-approval-request", "tool-approval-response", "redacted-reasoning"), ignore),
    **dict.fromkeys(("source-url", "source-document"), ignore),
}
