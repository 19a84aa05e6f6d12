"""Asking what to do next, and saying afterwards how it went."""

import asyncio
import re
from dataclasses import dataclass
from typing import Self

from fastapi import APIRouter, Request, Response

from kp_node.advice.advisor import ModelChoice
from kp_node.advice.live_advisors import LiveAdvisors
from kp_node.api.auth import Caller
from kp_node.api.bodies import OutcomeReport, Question, read_json, takes
from kp_node.api.entries import json_response
from kp_node.api.guard import caller_of
from kp_node.home import Home
from kp_node.intake.chat import steps_of
from kp_node.store import outcomes, spans
from kp_proto.errors import Issue, ValidationError
from kp_proto.units import Step

_OTEL_TRACE_ID = re.compile("[0-9a-fA-F]{32}")
_SHORT_HISTORY = 200


@dataclass(frozen=True)
class Asked:
    agent: str
    skill: str
    history: list[Step]
    model: ModelChoice
    coverage: float

    @classmethod
    def parse(cls, value: object, caller: Caller) -> Self:
        question = Question.parse(value)
        if (skill := question.skill or caller.skill) is None:
            raise ValidationError.of(Issue("skill", "Field required, since this key has no skill"))
        if (question.messages is None) == (question.steps is None):
            raise ValidationError.of(Issue("messages", "give either `messages` or `steps`"))
        history = steps_of(question.messages) if question.steps is None else question.steps
        return cls(caller.agent, skill, history, question.model, question.coverage)


async def answer(advisors: LiveAdvisors, asked: Asked) -> dict[str, object]:
    advisor, guidance = await advisors.advisor(asked.skill, asked.model), advisors.guidance

    def work() -> dict[str, object]:
        [advice] = advisor.advise([asked.history], asked.model, asked.coverage)
        return {**advice.to_dict(), **guidance.matching(asked.agent, asked.skill, asked.history)}

    quick = len(asked.history) <= _SHORT_HISTORY and guidance.is_current()
    return work() if quick else await asyncio.to_thread(work)


def router(home: Home, advisors: LiveAdvisors) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/advise", openapi_extra=takes(Question))
    async def advise(request: Request) -> Response:
        """Answers `{tools: [{name, probability}], shortlist, reply_probability, failure_risk, …}`."""
        asked = await read_json(request, lambda value: Asked.parse(value, caller_of(request)))
        return json_response(**await answer(advisors, asked))

    @router.post("/v1/outcomes", openapi_extra=takes(OutcomeReport))
    async def report_outcome(request: Request) -> Response:
        """Set the outcome of your own traces, even of ones yet to arrive. Answers `{updated}`."""
        report = await read_json(request, OutcomeReport.parse)
        if (report.trace_id is None) == (report.conversation_id is None):
            raise ValidationError.of(Issue("trace_id", "give either `trace_id` or `conversation_id`"))
        updated = await asyncio.to_thread(
            outcomes.report,
            home.db,
            home.keys,
            caller_of(request).agent,
            unit_id=report.trace_id and _unit_id(home, caller_of(request), report.trace_id),
            conversation_id=report.conversation_id,
            success=report.success,
            confidence=report.confidence,
        )
        return json_response(updated=updated)

    return router


def _unit_id(home: Home, caller: Caller, trace_id: str) -> str:
    if _OTEL_TRACE_ID.fullmatch(trace_id):
        return spans.unit_of_trace(home.db, caller.agent, trace_id.lower()) or f"kp:trace:{trace_id.lower()}"
    if not trace_id.startswith("kp:trace:"):
        raise ValidationError.of(Issue("trace_id", "should begin with kp:trace:, or be 32 hex digits"))
    return trace_id
