"""The spans of one run as a ReasoningTrace. The order in which they came makes no difference."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property

from pydantic_core import to_json

from kp_node.intake.failures import looks_failed
from kp_node.intake.otlp import payloads
from kp_node.intake.otlp.messages import Exchange, exchange_of
from kp_node.intake.otlp.span import Span
from kp_node.intake.otlp.timeline import ToolRun, Turn, turns_of
from kp_proto.levels import PrivacyLevel, Visibility, strictest
from kp_proto.limits import MAX_RECORD_BYTES, MAX_STEPS
from kp_proto.transcript import ASSUMED_CONFIDENCE, Call, Transcript
from kp_proto.units import GENERAL_DOMAIN, JsonObject, ReasoningTrace


class Run:
    def __init__(self, spans: Iterable[Span]) -> None:
        # Two copies of a span may differ. The fuller one gives the steps, and the labels of both hold.
        self.spans = sorted(spans, key=_outermost_first)
        self._distinct = list({span.id: span for span in self.spans}.values())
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
    def transcript(self) -> Transcript:
        turns = turns_of(self.exchanges, self._tools)
        if not self.exchanges:
            asked = (payloads.said(span.content.get("input", "")) for span in self._agents)
            answered = (payloads.said(span.content.get("output", "")) for span in self._agents)
            turns.insert(0, Turn(0, "user", next(filter(None, asked), "")))
            turns.append(Turn(0, "assistant", next(filter(None, answered), "")))
        transcript = Transcript()
        for turn in turns:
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
        fields = {
            "id": unit_id,
            "metadata": {
                "created_at": start and datetime.fromtimestamp(start / 1e9, UTC),
                "agent_id": agent,
                "task_domain": GENERAL_DOMAIN,
                "success": success is not False,
                "quality_score": 0,
                "x_outcome_unknown": True if success is None else None,
                **self._privacy(),
            },
            "task": {"objective": self.transcript.objective()},
            "steps": self.transcript.fields,
            "outcome": {
                "result_summary": self.transcript.result_summary(),
                "confidence": next(confidences, ASSUMED_CONFIDENCE),
            },
            "x_conversation_id": conversation_id,
        }
        return ReasoningTrace.model_validate(fields)

    def own_privacy(self) -> tuple[PrivacyLevel, Visibility] | None:
        levels = [level for span in self.spans for level in span.levels]
        visibilities = [visibility for span in self.spans for visibility in span.visibilities]
        if not levels and not visibilities:
            return None
        return strictest(PrivacyLevel.AGGREGATED, *levels), strictest(Visibility.NETWORK, *visibilities)

    def _privacy(self) -> JsonObject:
        own = self.own_privacy()
        level, visibility = own or (PrivacyLevel.PRIVATE, Visibility.PRIVATE)
        return {"privacy_level": level, "visibility": visibility, "x_policy_inherited": None if own else True}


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
    transcript.add_reply(turn.text, [Call(id_, call.name, call.arguments) for id_, call in calls])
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
