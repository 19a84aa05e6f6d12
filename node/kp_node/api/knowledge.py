"""Sending, finding, judging and erasing knowledge units."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from kp_node.api.auth import Caller
from kp_node.api.bodies import Batch, ChatLog, Vote, parameter, read_json, takes
from kp_node.api.contributions import Contributions, Receipt, contribution_of
from kp_node.api.entries import entry_json, items_json, json_response
from kp_node.api.errors import error_body
from kp_node.api.guard import caller_of
from kp_node.api.queries import UnitSearch
from kp_node.erasure.forgetting import forget
from kp_node.home import Home
from kp_node.search import search
from kp_node.search.few_shot import few_shot
from kp_node.store import units, votes
from kp_proto.clock import timestamp
from kp_proto.errors import ForbiddenError, KPError, ValidationError
from kp_proto.units import ExpertSOP, ReasoningTrace, ToolCallPattern, Unit

# Described here and read by hand: FastAPI's own reading of them costs a tenth of the whole call.
_SKILL = parameter("skill", "query", "The skill to file under, if the key has none.")
_IDEMPOTENCY_KEY = parameter("Idempotency-Key", "header", "Your name for this unit, for retries.")


def sending_router(contributions: Contributions) -> APIRouter:
    router = APIRouter()

    @router.post(
        "/v1/knowledge",
        status_code=201,
        openapi_extra=takes(ReasoningTrace, ToolCallPattern, ExpertSOP, ChatLog)
        | {"parameters": [_SKILL, _IDEMPOTENCY_KEY]},
    )
    async def contribute(request: Request) -> Response:
        """Store a unit or a chat log. Answers `{id, quality_score, data}` once it is on disk."""
        caller = caller_of(request)
        unit = await read_json(request, lambda value: contribution_of(value, caller))
        skill, key = request.query_params.get("skill"), request.headers.get("idempotency-key")
        receipt = await contributions.add_one(caller, unit, skill, key)
        return json_response(201, **summary_of(receipt), data=entry_json(receipt.entry))

    @router.post("/v1/knowledge/batch", openapi_extra=takes(Batch) | {"parameters": [_SKILL]})
    async def contribute_batch(request: Request) -> Response:
        """Store several. Answers `{results}`, for each `{id, quality_score}` or `{error, code, issues}`."""
        caller = caller_of(request)
        read = await read_json(request, lambda value: _read_batch(value, caller), wrapping=2)
        good = [unit for unit in read if not isinstance(unit, KPError)]
        receipts = iter(await contributions.add(caller, good, request.query_params.get("skill")))
        results = (unit if isinstance(unit, KPError) else next(receipts) for unit in read)
        return json_response(
            results=[error_body(each) if isinstance(each, KPError) else summary_of(each) for each in results]
        )

    return router


def reading_router(home: Home) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/knowledge")
    def search_units(request: Request, wanted: Annotated[UnitSearch, Query()]) -> Response:
        """Search by words and by meaning. Answers `{data, total, offset, limit}`, best first."""
        page = search(home, caller_of(request).agent, wanted.query())
        data = items_json(list(page.entries))
        return json_response(data=data, total=page.total, offset=wanted.offset, limit=wanted.page_size)

    @router.get("/v1/few-shot")
    def few_shot_text(request: Request, wanted: Annotated[UnitSearch, Query()]) -> Response:
        """Search, and answer `{text}`: the units as examples for a prompt."""
        return json_response(text=few_shot(search(home, caller_of(request).agent, wanted.query()).entries))

    @router.post("/v1/knowledge/{unit_id:path}/validate", openapi_extra=takes(Vote))
    async def validate_unit(request: Request, unit_id: str) -> Response:
        """Vote on a unit. The vote stays on this node. Answers `{data: {id, validated, feedback}}`."""
        vote = await read_json(request, Vote.parse)
        await asyncio.to_thread(_cast, home, caller_of(request).agent, unit_id, vote)
        return json_response(data={"id": unit_id, "validated": True, "feedback": vote.feedback})

    @router.get("/v1/knowledge/{unit_id:path}")
    def get_unit(request: Request, unit_id: str) -> Response:
        """Answers `{data: {id, unit, skill, privacy_level, visibility, created_at, updated_at, votes}}`."""
        entry = units.get(home.db, unit_id, caller_of(request).agent)
        return json_response(data=entry_json(entry, votes=votes.on(home.db, unit_id)))

    @router.delete("/v1/knowledge/{unit_id:path}")
    def delete_unit(request: Request, unit_id: str) -> Response:
        """Erase one of your own units. Answers `{deleted, unit_id, deleted_at, deleted_by}`."""
        agent = caller_of(request).agent
        if units.get(home.db, unit_id, agent).owner != agent:
            raise ForbiddenError("only the agent that sent a unit, or the operator, may delete it")
        forget(home, unit_id=unit_id, agent=agent)
        return json_response(deleted=True, unit_id=unit_id, deleted_at=timestamp(), deleted_by=agent)

    return router


def summary_of(receipt: Receipt) -> dict[str, Any]:
    return {"id": receipt.entry.id, "quality_score": receipt.quality_score}


def _read_batch(value: object, caller: Caller) -> list[Unit | ValidationError]:
    read: list[Unit | ValidationError] = []
    for record in Batch.parse(value).units:
        try:
            read.append(contribution_of(record, caller))
        except ValidationError as error:
            read.append(error)
    return read


def _cast(home: Home, agent: str, unit_id: str, vote: Vote) -> None:
    with home.db.transaction():
        units.get(home.db, unit_id, agent)
        votes.cast(home.db, unit_id, agent, vote.valid, vote.feedback)
