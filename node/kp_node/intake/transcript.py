"""Turns, calls and results, from any source, as the steps of a trace."""

import re
from typing import NamedTuple

import pydantic

from kp_proto.errors import ValidationError
from kp_proto.units import JsonObject, Role, Step

SUMMARY_LENGTH = 2000
NO_OBJECTIVE = "(no user message)"

_STEPS = pydantic.TypeAdapter(list[Step])
_FAILURE = re.compile(
    r"""\s*+(?:
        (?i:error|exception)(?:\s*:|\s*$|\ (?:executing|calling|invoking|running|in|while)\b)
      | [\w.]{1,80}(?:Error|Exception)[:(]
      | Traceback\ \(most\ recent\ call\ last\)
      | An\ error\ occurred
      | [^\n]{1,200}\ is\ not\ a\ valid\ tool
      | (?:Invalid|Missing)\ [^\n]{1,200}$
      | \w[^\n.]{0,80}\ not\ (?:found|provided|valid)(?:\.?\s*$|\.\ Please\b)
      | \w[\w\ ]{0,40}\ must\ be\ one\ of\b
      | \{\s*"error"\s*:\s*(?:true|"[^"]|\{\s*")
      | \{\s*"status"\s*:\s*"error"
    )""",
    re.VERBOSE,
)


def looks_failed(result: str) -> bool:
    """Whether a result reads as tools report a failed call. A search with no hits has not failed."""
    return _FAILURE.match(result) is not None or result.endswith("Fix the errors and try again.")


class Call(NamedTuple):
    id: str | None
    name: str
    arguments: JsonObject


class Transcript:
    """Collects a conversation in order. A later message changes a step only to mark or link it."""

    def __init__(self) -> None:
        self.fields: list[JsonObject] = []
        self._groups = 0
        self._recovering = False
        # Step ids of the calls by call id, and of the last group's by tool name, each with the next one last.
        self._by_id: dict[str, list[int]] = {}
        self._by_name: dict[str | None, list[int]] = {}
        self._answered: set[int] = set()
        self._early: dict[str, JsonObject] = {}

    def add_prompt(self, role: Role, text: str) -> None:
        if text:
            self._add({"type": "observation", "content": text, "x_role": role})

    def add_reply(self, text: str, calls: list[Call]) -> None:
        """Add one assistant message."""
        if not calls:
            if text:
                self._add({"type": "thought", "content": text, "x_role": "assistant"})
            return
        if self._recovering:
            self._add({"type": "error_recovery"})
            self._recovering = False
        group = self._groups
        self._groups += 1
        if text:
            self._add({"type": "thought", "content": text, "x_role": "assistant", "x_group": group})
        step_ids = [
            self._add({"type": "tool_call", "tool": {"name": name}, "input": arguments, "x_group": group})
            for _, name, arguments in calls
        ]
        self._by_name = {None: step_ids[::-1]}
        for call, step_id in zip(reversed(calls), reversed(step_ids), strict=True):
            self._by_name.setdefault(call.name, []).append(step_id)
            if call.id in self._early:
                self._link(self._early.pop(call.id), step_id)
            elif call.id is not None:
                self._by_id.setdefault(call.id, []).append(step_id)

    def add_result(self, text: str, *, call_id: str | None, name: str | None, failed: bool) -> None:
        """Add a tool's result. One whose call is not in the log stays a plain observation."""
        result: JsonObject = {"type": "observation", "content": text}
        if failed:
            result["x_failed"] = True
        self._add(result)
        waiting = self._by_name.get(name, []) if call_id is None else self._by_id.get(call_id, [])
        while waiting and waiting[-1] in self._answered:
            waiting.pop()
        if waiting:
            self._link(result, waiting.pop())
        elif call_id is not None and call_id not in self._by_id:
            self._early[call_id] = result

    def steps(self) -> list[Step]:
        try:
            return _STEPS.validate_python(self.fields)
        except pydantic.ValidationError as error:
            raise ValidationError.from_pydantic(error) from None

    def call_ids(self) -> list[str]:
        return list(self._by_id)

    def objective(self) -> str:
        """The start of the first user turn."""
        turns = (step["content"] for step in self.fields if step.get("x_role") == "user")
        return next(turns, NO_OBJECTIVE)[:SUMMARY_LENGTH]

    def result_summary(self) -> str:
        """The start of the last thing that the assistant said."""
        turns = (step["content"] for step in reversed(self.fields) if step["type"] == "thought")
        return next(turns, "")[:SUMMARY_LENGTH]

    def _add(self, step: JsonObject) -> int:
        step["step_id"] = step_id = len(self.fields)
        self.fields.append(step)
        return step_id

    def _link(self, result: JsonObject, call: int) -> None:
        result["x_result_of"] = call
        self._answered.add(call)
        if "x_failed" in result:
            self.fields[call]["x_failed"] = True
            self._recovering = True
