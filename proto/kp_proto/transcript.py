"""Turns, calls and results, from any source, as the steps of a trace.

A chat log's id is a hash of these steps, so their keys and the order of those keys must stay as they are.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

SUMMARY_LENGTH = 2000
NO_OBJECTIVE = "(no user message)"
ASSUMED_CONFIDENCE = 0.8

_RANDOM_ID = re.compile(r".{20}|(?:.*[_-])?(?![0-9]+$)[0-9A-Za-z]{8,}$")

_Fields = dict[str, Any]


class Call(NamedTuple):
    id: str | None
    name: str
    arguments: _Fields


def is_provider_id(call_id: str, tool: str) -> bool:
    """Providers give calls random ids. `call_1` and `functions.find_order:0` are counters."""
    return bool(_RANDOM_ID.match(call_id)) and not call_id.rstrip("0123456789:_-").endswith(tool)


class Transcript:
    """Collects a conversation in order. A later message changes a step only to mark or link it."""

    def __init__(self) -> None:
        self.fields: list[_Fields] = []
        self._groups = 0
        self._failures: set[int] = set()  # calls that have failed since the last group began
        # Step ids of the calls by call id, and of the last group's by tool name, each with the next one last.
        self._by_id: dict[str, list[int]] = {}
        self._by_name: dict[str | None, list[int]] = {}
        self._answered: set[int] = set()
        # Results under an id that no call has yet, and the calls that they are taken to answer meanwhile.
        self._unmatched: dict[str, _Fields] = {}
        self._presumed: dict[int, _Fields] = {}

    def add_prompt(self, role: str, text: str) -> None:
        if text:
            self._add({"type": "observation", "content": text, "x_role": role})

    def add_reply(self, text: str, calls: Sequence[Call]) -> None:
        """Add one assistant message."""
        if not calls:
            if text:
                self._add({"type": "thought", "content": text, "x_role": "assistant"})
            return
        if self._unmatched:
            for call in calls:
                if call.id in self._unmatched:
                    self._unlink(self._unmatched[call.id])
        if self._failures:
            self._add({"type": "error_recovery"})
            self._failures.clear()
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
            if call.id in self._unmatched:
                self._link(self._unmatched.pop(call.id), step_id)
            elif call.id is not None:
                self._by_id.setdefault(call.id, []).append(step_id)

    def add_result(self, text: str, *, call_id: str | None, name: str | None, failed: bool) -> None:
        """Add a tool's result, matched to its call by id, else by name or order.

        One that finds no open call stays a plain observation.
        """
        result: _Fields = {"type": "observation", "content": text}
        if failed:
            result["x_failed"] = True
        self._add(result)
        if call_id is None:
            call = self._next_open(self._by_name.get(name, []))
        elif call_id in self._by_id:
            call = self._next_open(self._by_id[call_id])
        else:
            # Some frameworks make up a result's id apart from its call's, or give the tool's name as the id.
            self._unmatched[call_id] = result
            waiting = self._by_name.get(call_id) or self._by_name.get(name, [])
            while (call := self._next_open(waiting)) in self._presumed:
                pass
            if call is not None:
                self._presumed[call] = result
                self._mark(result, call)
            return
        if call is not None:
            self._link(result, call)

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

    def _add(self, step: _Fields) -> int:
        step["step_id"] = step_id = len(self.fields)
        self.fields.append(step)
        return step_id

    def _next_open(self, waiting: list[int]) -> int | None:
        while waiting:
            if (call := waiting.pop()) not in self._answered:
                return call
        return None

    def _link(self, result: _Fields, call: int) -> None:
        if call in self._presumed:
            self._unlink(self._presumed[call])
        self._answered.add(call)
        self._mark(result, call)

    def _mark(self, result: _Fields, call: int) -> None:
        result["x_result_of"] = call
        if "x_failed" in result:
            self.fields[call]["x_failed"] = True
            self._failures.add(call)

    def _unlink(self, result: _Fields) -> None:
        """Take back a presumed match, since the call or the result has turned out to have its own."""
        if (call := result.pop("x_result_of", None)) is not None:
            del self._presumed[call]
            self.fields[call].pop("x_failed", None)
            self._failures.discard(call)
