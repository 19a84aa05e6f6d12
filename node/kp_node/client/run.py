"""One run of an agent as it is being recorded. Nothing here raises, waits or takes a lock, but `advise`."""

import asyncio
import os
from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from time import perf_counter
from typing import Any
from uuid import uuid4
from weakref import WeakSet

from kp_node.client.connection import Connection
from kp_node.client.questions import Questions
from kp_node.client.sender import sender_for
from kp_node.client.snapshot import snapshot
from kp_node.client.steps import Labels, Recording, ToolCall, Turn, log, transcript_of
from kp_proto.clock import timestamp
from kp_proto.errors import KPError
from kp_proto.limits import MAX_NAME_LENGTH, MAX_RUN_EVENTS, MAX_RUN_LENGTH, MAX_VALUE_LENGTH

_SHORT_LENGTH = 200

CURRENT: ContextVar["Run | None"] = ContextVar("kp_run", default=None)
OPEN_RUNS: "WeakSet[Run]" = WeakSet()


class Run:
    """`id` is the trace's. `conversation_id` and `subject_id` may be set at any time before the run ends."""

    def __init__(
        self,
        connection: Connection | None,
        labels: Labels,
        conversation_id: str | None,
        subject_id: str | None = None,
    ) -> None:
        self.id = f"kp:trace:{uuid4()}"
        self.conversation_id = conversation_id
        self.subject_id = subject_id
        self._connection = connection
        self._questions = Questions(connection) if connection else None
        self._usage: Counter[str] = Counter()
        self._advice: list[dict[str, Any]] = []
        self._experiment_arm: str | None = None
        self._labels = labels
        self._created_at = timestamp()
        self._pid = os.getpid()
        self._open = connection is not None
        self._events: list[Turn | ToolCall] = []
        self._request: Turn | None = None
        self._length = 0
        self._success: bool | None = None
        self._confidence: float | None = None
        if self._open:
            OPEN_RUNS.add(self)

    def user(self, text: object) -> None:
        """Record what the user said."""
        self._request = None
        self._say("user", text)

    def thought(self, text: object) -> None:
        """Record what the agent thought or answered."""
        self._say("assistant", text)

    def tool_call(
        self,
        name: str,
        arguments: Mapping[str, object] | None = None,
        result: object = None,
        *,
        failed: bool = False,
        latency_ms: float | None = None,
    ) -> None:
        """Record a call that has ended. An exception as the result marks it as failed."""
        call = self.start_call(name, {} if arguments is None else arguments)
        self.end_call(call, result, failed=failed)
        call.latency_ms = _number_within(latency_ms, 1e12)

    def outcome(self, success: bool, confidence: float | None = None) -> None:
        """Say how the run went. Without this, it failed if it raised, and otherwise nobody knows."""
        self._success = None if success is None else bool(success)
        self._confidence = _number_within(confidence, 1)

    def usage(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> None:
        """Count one call to the model. Cached tokens are part of `input_tokens`."""
        counts = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_tokens": cached_tokens,
        }
        self._usage.update({name: int(_number_within(count, 1e12) or 0) for name, count in counts.items()})
        self._usage["model_calls"] += 1

    def advise(
        self, model: str = "both", timeout: float = 1, coverage: float | None = None
    ) -> dict[str, Any]:
        """Advice on the run so far. If the node gives none in time, `shortlist` is None: offer every tool."""
        if self._questions is not None:
            steps = transcript_of(self._so_far()).fields
            question = {
                "skill": self._labels.skill,
                "conversation_id": _identifier(self.conversation_id) or self.id,
                "model": model,
                "coverage": coverage,
            }
            try:
                advice = self._questions.ask(question, "steps", steps, timeout)
            except KPError as error:
                log.warning("no advice: %s", error)
            else:
                self._experiment_arm = advice.get("experiment_arm")
                if len(self._advice) < MAX_RUN_EVENTS and self._experiment_arm != "withheld":
                    self._advice.append(
                        {
                            "after_steps": len(steps),
                            "shortlist": advice["shortlist"][:],
                            "reply_probability": advice["reply_probability"],
                        }
                    )
                    self._length += sum(map(len, advice["shortlist"]))
                return advice
        return {"tools": [], "shortlist": None, "reply_probability": None, "failure_risk": None}

    async def advise_async(
        self, model: str = "both", timeout: float = 1, coverage: float | None = None
    ) -> dict[str, Any]:
        return await asyncio.to_thread(self.advise, model, timeout, coverage)

    def start_call(self, name: str, arguments: object) -> ToolCall:
        """Record that a call begins, for a framework that reports the start and the end apart."""
        copied = self._copy(arguments)
        call = ToolCall(
            str(snapshot(name)[0])[:MAX_NAME_LENGTH],
            copied if isinstance(copied, dict) else {"x_arguments": copied},
            perf_counter(),
        )
        self._add(call)
        return call

    def end_call(self, call: ToolCall, result: object, *, failed: bool = False) -> None:
        ended = perf_counter()
        call.latency_ms = round((ended - call.started) * 1000, 3)
        call.result, call.failed = self._copy(result), bool(failed)
        if issubclass(type(result), BaseException):
            call.result, call.failed = f"{type(result).__name__}: {call.result}", True
        call.ended = ended

    def assume_request(self, text: str) -> None:
        """Take this as the first user turn, unless `user` is called."""
        self._request = Turn("user", self._copy(text)) if text else None

    def finish(self, error: BaseException | None) -> None:
        """Hand the run to the sending thread. A forked child leaves its parent's run to the parent."""
        was_open, self._open = self._open, False
        OPEN_RUNS.discard(self)
        events = self._so_far()
        if not (was_open and events and self._connection and self._pid == os.getpid()):
            return
        # Being cancelled or interrupted says nothing about the agent's work.
        success = False if self._success is None and isinstance(error, Exception) else self._success
        extensions = {
            "x_conversation_id": _identifier(self.conversation_id),
            "x_subject_id": _identifier(self.subject_id),
            "x_token_usage": dict(self._usage) or None,
            "x_advice_given": self._advice[:] or None,
            "x_experiment_arm": self._experiment_arm,
        }
        sender_for(self._connection).submit(
            Recording(
                *(self.id, self._labels, self._created_at, events),
                *(success, self._confidence, self._length, extensions),
            )
        )

    def _so_far(self) -> list[Turn | ToolCall]:
        return [self._request, *self._events] if self._request else self._events[:]

    def _say(self, role: str, text: object) -> None:
        if (content := self._copy(text)) not in (None, ""):
            self._add(Turn(role, content))

    def _add(self, event: Turn | ToolCall) -> None:
        if self._open and len(self._events) < MAX_RUN_EVENTS:
            self._events.append(event)
            if len(self._events) == MAX_RUN_EVENTS:
                log.warning("%s has %d turns and calls; later ones are left out", self.id, MAX_RUN_EVENTS)

    def _copy(self, value: object) -> Any:
        if not self._open or len(self._events) >= MAX_RUN_EVENTS:
            return None
        copied, length = snapshot(value, MAX_VALUE_LENGTH if self._length < MAX_RUN_LENGTH else _SHORT_LENGTH)
        self._length += length
        return copied


def current_run() -> Run:
    """The run that this code is part of. Outside any capture, a run that records nothing."""
    return CURRENT.get() or Run(None, Labels.of("", None, None), None)


def _identifier(value: object) -> str | None:
    return None if value is None else str(snapshot(value)[0])


def _number_within(value: object, highest: float) -> float | None:
    if isinstance(value, int | float) and 0 <= value <= highest:
        return float(value)
    if value is not None:
        log.warning(
            "a confidence, latency or count was left out: it should be a number from 0 to %g", highest
        )
    return None
