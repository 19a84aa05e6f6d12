"""Sending, finding, judging and erasing knowledge units."""

import asyncio
from typing import Annotated, Any, cast

from fastapi import APIRouter, Body, Header, Query, Request, Response

from kp_node.api import reads
from kp_node.api.bodies import Batch, ChatLog, Vote
from kp_node.api.contributions import Contributions, Receipt
from kp_node.api.entries import entry_json, items_json, json_response
from kp_node.api.errors import error_body
from kp_node.api.guard import caller_of
from kp_node.api.queries import UnitSearch
from kp_node.api.routing import JsonRoute, ReadBy
from kp_node.api.sops import sop_of
from kp_node.erasure.forgetting import forget
from kp_node.home import Home
from kp_node.intake.files import unit_of
from kp_node.search import search
from kp_node.search.few_shot import few_shot
from kp_node.store import units, votes
from kp_proto.clock import timestamp
from kp_proto.errors import ForbiddenError, KPError, ValidationError
from kp_proto.units import ExpertSOP, Unit

_Skill = Annotated[str | None, Query(description="The skill to file under, if the key has none.")]
_RetryKey = Annotated[str | None, Header(description="Your name for this unit, for retries.")]


def sending_router(contributions: Contributions) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/knowledge", status_code=201)
    async def contribute(
        request: Request,
        unit: Annotated[Unit | ChatLog, Body(), ReadBy(unit_of)],
        skill: _Skill = None,
        idempotency_key: _RetryKey = None,
    ) -> Response:
        """Store a unit or a chat log. Answers `{id, quality_score, data}` once it is on disk."""
        receipt = await contributions.add_one(caller_of(request), cast(Unit, unit), skill, idempotency_key)
        return json_response(201, **summary_of(receipt), data=entry_json(receipt.entry))

    @router.post("/v1/sop", status_code=201)
    async def contribute_sop(
        request: Request, sop: Annotated[ExpertSOP, ReadBy(sop_of)], skill: _Skill = None
    ) -> Response:
        """Store a procedure, as `kp import --save` sends it. Answers `{data}`."""
        receipt = await contributions.add_one(caller_of(request), sop, skill)
        return json_response(201, data=entry_json(receipt.entry))

    @router.post("/v1/knowledge/batch")
    async def contribute_batch(
        request: Request, batch: Annotated[Batch, ReadBy(_read_batch, wrapping=2)], skill: _Skill = None
    ) -> Response:
        """Store several. Answers `{results}`, for each `{id, quality_score}` or `{error, code, issues}`."""
        good = [unit for unit in batch.units if not isinstance(unit, KPError)]
        receipts = iter(await contributions.add(caller_of(request), good, skill))
        results = (unit if isinstance(unit, KPError) else next(receipts) for unit in batch.units)
        return json_response(
            results=[error_body(each) if isinstance(each, KPError) else summary_of(each) for each in results]
        )

    return router


def reading_router(home: Home) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    def reader(request: Request) -> str:
        agent = caller_of(request).agent
        reads.note_read(home, agent)
        return agent

    @router.get("/v1/knowledge")
    def search_units(request: Request, wanted: Annotated[UnitSearch, Query()]) -> Response:
        """Search by words and by meaning. Answers `{data, total, offset, limit}`, best first.

        A page of large units ends early, and then `limit` is lower: the next begins at `offset + limit`.
        """
        page = search(home, reader(request), wanted.query())
        data = items_json(list(page.entries))
        ended_early = wanted.offset + len(page.entries) < page.total
        limit = len(page.entries) if ended_early else wanted.page_size
        return json_response(data=data, total=page.total, offset=wanted.offset, limit=limit)

    @router.get("/v1/few-shot")
    def few_shot_text(request: Request, wanted: Annotated[UnitSearch, Query()]) -> Response:
        """Search, and answer `{text}`: the units as examples for a prompt."""
        return json_response(text=few_shot(search(home, reader(request), wanted.query()).entries))

    @router.post("/v1/knowledge/{unit_id:path}/validate")
    async def validate_unit(request: Request, unit_id: str, vote: Vote) -> Response:
        """Vote on a unit. The vote stays on this node. Answers `{data: {id, validated, feedback}}`."""
        await asyncio.to_thread(_cast, home, caller_of(request).agent, unit_id, vote)
        return json_response(data={"id": unit_id, "validated": True, "feedback": vote.feedback})

    @router.get("/v1/knowledge/{unit_id:path}")
    def get_unit(request: Request, unit_id: str) -> Response:
        """Answers `{data: {id, unit, skill, privacy_level, visibility, created_at, updated_at, votes}}`."""
        entry = units.get(home.db, unit_id, reader(request))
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


def _read_batch(value: object) -> Batch:
    """The batch with each record replaced by its unit, or by what is wrong with it."""
    batch = Batch.parse(value)
    for number, record in enumerate(batch.units):
        try:
            batch.units[number] = unit_of(record)
        except ValidationError as error:
            batch.units[number] = error
    return batch


def _cast(home: Home, agent: str, unit_id: str, vote: Vote) -> None:
    with home.db.transaction():
        units.get(home.db, unit_id, agent)
        votes.cast(home.db, unit_id, agent, vote.valid, vote.feedback)
