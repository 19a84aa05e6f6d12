"""Asking what to do next, and saying afterwards how it went."""

import asyncio
import re
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from kp_node.advice.experiments import Enrolment
from kp_node.advice.live_advisors import LiveAdvisors
from kp_node.advice.new_conversations import keep_scoring
from kp_node.api.auth import Caller
from kp_node.api.bodies import OutcomeReport, Question
from kp_node.api.entries import json_response
from kp_node.api.guard import caller_of
from kp_node.api.histories import Histories
from kp_node.api.routing import JsonRoute, ReadBy
from kp_node.home import Home
from kp_node.store import outcomes, spans
from kp_proto.errors import Issue, ValidationError

_OTEL_TRACE_ID = re.compile("[0-9a-fA-F]{32}")
_NO_ADVICE = {"tools": (), "reply_probability": None, "failure_risk": None, "patterns": (), "sops": ()}


class Answers:
    """Advice for HTTP and MCP. For use on one event loop."""

    def __init__(self, home: Home) -> None:
        self._advisors, self._histories = LiveAdvisors(home), Histories(home)
        self._home, self._enrolment = home, Enrolment(home)

    async def maintain(self) -> None:
        await asyncio.gather(
            keep_scoring(self._home), self._enrolment.keep_saving(), self._histories.drop_idle()
        )

    async def answer(self, caller: Caller, question: Question, size: int) -> dict[str, Any]:
        if (skill := question.skill or caller.skill) is None:
            raise ValidationError.of(Issue("skill", "Field required, since this key has no skill"))
        guidance = self._advisors.guidance
        if question.append:  # refuse before appending, or a retry would append the same messages twice
            await self._advisors.advisor(skill, question.model)
        async with self._histories.updated(caller.agent, skill, question, size) as held:
            advisor = await self._advisors.advisor(skill, question.model)
            if not guidance.is_current():
                await asyncio.to_thread(guidance.refresh)
            advice = advisor.advise_on(held.context, question.model, question.coverage)
            answer: dict[str, Any] = {
                **advice.to_dict(question.limit),
                **guidance.matching(caller.agent, skill, held.steps),
            }
            # Both arms wait for the same work, so that they differ in the advice alone.
            if arm := self._enrolment.arm_of(skill, question.conversation_id):
                answer["experiment_arm"] = arm
            if arm == "withheld":
                answer |= _NO_ADVICE | {"shortlist": list(advisor.tools)}
            if held.tools is not None:
                answer["offer"] = held.offer(answer["shortlist"], advisor.tools)
            if question.conversation_id is not None:
                answer["cursor"] = held.cursor
            return answer


def router(home: Home, answers: Answers) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/advise")
    async def advise(
        request: Request, question: Annotated[Question, ReadBy(Question.parse, stored=False)]
    ) -> Response:
        """Answers `{shortlist, reply_probability, tools, failure_risk, patterns, sops, offer?, cursor?}`.

        During an experiment it has `experiment_arm` too. If that is `withheld`, `shortlist` is every tool.
        """
        answer = await answers.answer(caller_of(request), question, len(await request.body()))
        return Response(to_json(answer), media_type="application/json")

    @router.post("/v1/outcomes")
    async def report_outcome(request: Request, report: OutcomeReport) -> Response:
        """Set the outcome of your own traces, even of ones yet to arrive. Answers `{updated}`."""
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
