"""The spans of one run as a ReasoningTrace. The order in which they came makes no difference."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from pydantic_core import to_json

from kp_node.intake.conversation import write_reply
from kp_node.intake.dialogue import Reply
from kp_node.intake.failures import looks_failed
from kp_node.intake.fields import embedded
from kp_node.intake.otlp import payloads
from kp_node.intake.otlp.messages import Exchange, exchange_of
from kp_node.intake.otlp.span import Span
from kp_node.intake.otlp.timeline import ToolRun, Turn, echoes, turns_of
from kp_node.intake.own_privacy import privacy_fields
from kp_node.intake.traces import build_trace, definitions_in
from kp_node.intake.usage import UsageTotal
from kp_proto.limits import MAX_RECORD_BYTES, MAX_STEPS
from kp_proto.transcript import ASSUMED_CONFIDENCE, SUMMARY_LENGTH, Call, Transcript
from kp_proto.units import JsonObject, ReasoningTrace


class SpanRun:
    def __init__(self, spans: Iterable[Span]) -> None:
        # Two copies of a span may differ. The fuller one gives the steps, and the labels of both hold.
        self.spans = sorted(spans, key=_outermost_first)
        self._distinct = list({span.id: span for span in self.spans}.values())
        # A function that only wraps an agent may have been traced as a call to a model.
        wrappers = {span.parent for span in self._distinct if span.kind == "agent"}
        self._distinct = [
            replace(span, kind="agent", usage={}) if span.kind == "model" and span.id in wrappers else span
            for span in self._distinct
        ]
        self._tools = [span for span in self._distinct if span.kind == "tool"]
        self._agents = [span for span in self._distinct if span.kind == "agent"]

    @cached_property
    def exchanges(self) -> list[Exchange]:
        exchanges = (exchange_of(span) for span in self._distinct if span.kind == "model" and span.content)
        return [exchange for exchange in exchanges if exchange.history or exchange.reply]

    @property
    def is_bare(self) -> bool:
        """Whether only the model's client was instrumented, so that nothing marks where the run ends."""
        return not self._tools and not self._agents

    @property
    def conversation(self) -> str | None:
        """The outermost span's: a sub-agent may have an id of its own."""
        return next((span.conversation for span in self.spans if span.conversation), None)

    @cached_property
    def _turns(self) -> list[Turn]:
        turns = turns_of(self.exchanges, self._distinct, is_bare=self.is_bare)
        asked, answered = (self._said_by_agent(side) for side in ("input", "output"))
        if not self.exchanges:
            return [Turn(0, "user", asked), *turns, Turn(0, "assistant", answered)]
        # The span of the model's last reply may be missing. An agent's state may also end in something else.
        known = {text for turn in turns for text in (turn.text, *(call.result for call in turn.calls))}
        if turns and turns[-1].calls and answered not in known:
            turns.append(Turn(0, "assistant", answered))
        return turns

    def _said_by_agent(self, side: str) -> str:
        return next(
            filter(None, (payloads.said(span.content.get(side, ""), side) for span in self._agents)), ""
        )

    @cached_property
    def transcript(self) -> Transcript:
        transcript = Transcript()
        for turn in self._turns:
            if turn.role == "assistant":
                _add_reply(transcript, turn)
            else:
                transcript.add_prompt(turn.role, turn.text)
        del transcript.fields[MAX_STEPS:]
        _fit(transcript.fields)
        return transcript

    def trace(self, unit_id: str, conversation_id: str, agent: str | None) -> ReasoningTrace:
        """For a run whose transcript has steps."""
        last_ended = sorted(self.spans, key=lambda span: (span.end, not span.parent), reverse=True)
        success = next((span.success for span in last_ended if span.success is not None), None)
        if success is None and self._agents and self._agents[0].failed:
            success = False
        confidences = (span.confidence for span in last_ended if span.confidence is not None)
        start = next((span.start for span in self.spans if span.start), None)
        levels = [level for span in self.spans for level in span.levels]
        visibilities = [visibility for span in self.spans for visibility in span.visibilities]
        metadata = {
            "created_at": start and datetime.fromtimestamp(start / 1e9, UTC),
            "agent_id": agent,
            **privacy_fields(levels, visibilities),
        }
        call_count = sum(step["type"] == "tool_call" for step in self.transcript.fields)
        own_turns = (turn for turn in self._turns if self.is_bare or not turn.inherited)
        return build_trace(
            unit_id,
            self.transcript,
            [call.id for turn in self._turns for call in turn.calls][:call_count],
            metadata,
            success=success,
            confidence=next(confidences, ASSUMED_CONFIDENCE),
            objective=next((turn.text[:SUMMARY_LENGTH] for turn in own_turns if turn.role == "user"), None),
            x_conversation_id=conversation_id,
            x_subject_id=next((span.subject for span in self.spans if span.subject), None),
            x_token_usage=self._usage(),
            x_tool_definitions=self._definitions(),
        )

    def _usage(self) -> JsonObject | None:
        """A call that two instrumentors have recorded counts once."""
        counted = {span.id: span for span in self._distinct if span.usage}
        repeats = {id_: first.span.id for id_, first in echoes(self.exchanges).items()}
        usage = UsageTotal()
        for span in counted.values():
            if repeats.get(span.id, span.parent) not in counted:
                usage.add(span.usage)
        return usage.fields()

    def _definitions(self) -> list[JsonObject] | None:
        """What a model was offered comes last, and so replaces what a tool's span says of itself."""
        spans = sorted(self._distinct, key=lambda span: span.kind != "tool")
        lists = map(embedded, dict.fromkeys(span.definitions for span in spans))
        stated = [embedded(entry) for listed in lists if isinstance(listed, list) for entry in listed]
        return definitions_in(
            [stated, *(listed for exchange in self.exchanges for listed in exchange.offered)]
        )


def _outermost_first(span: Span) -> tuple[bool, int, int, str, int]:
    return not span.id, span.start, -span.end, span.id, sum(map(len, span.content.values()))


def _fit(steps: list[JsonObject]) -> None:
    """Cut the longest texts of a run that would be too large for its export to load again."""
    longest = MAX_RECORD_BYTES
    while len(to_json(steps)) > 0.9 * MAX_RECORD_BYTES and (longest := longest // 4):
        for step in steps:
            if len(step.get("content", "")) > longest:
                step["content"] = step["content"][:longest] + "…"
            if "input" in step and len(arguments := to_json(step["input"]).decode()) > longest:
                step["input"] = {"x_arguments": arguments[:longest] + "…"}


def _add_reply(transcript: Transcript, turn: Turn) -> None:
    # Spans and messages are already paired, so the ids here need only be distinct.
    ids = [f"{len(transcript.fields)}.{index}" for index in range(len(turn.calls))]
    calls = list(zip(ids, turn.calls, strict=True))
    asked = tuple(Call(id_, call.name, call.arguments) for id_, call in calls)
    write_reply(transcript, Reply(turn.text, asked, turn.thinking))
    for step, call in zip(transcript.fields[len(transcript.fields) - len(calls) :], turn.calls, strict=True):
        if call.span:
            step["latency_ms"] = (call.span.end - call.span.start) / 1e6
    for id_, call in calls:
        if (text := _result(call)) is not None:
            transcript.add_result(text, call_id=id_, name=call.name, failed=call.failed or looks_failed(text))


def _result(call: ToolRun) -> str | None:
    if call.span and not call.result:
        return call.span.content["error"] if call.failed else ""
    return call.result
