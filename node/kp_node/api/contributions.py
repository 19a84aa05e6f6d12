"""Storing what agents send. Requests that arrive together share a commit, and are answered after it."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from kp_node.api.auth import Caller
from kp_node.home import Home
from kp_node.ingest import arrivals
from kp_node.ingest.arrivals import Result
from kp_node.store import idempotency, units
from kp_proto.errors import ConflictError, Issue, ValidationError
from kp_proto.names import NAME_RULE, is_name
from kp_proto.units import Unit

_REQUESTS_PER_COMMIT = 64


@dataclass(frozen=True)
class Receipt:
    entry: units.Entry
    quality_score: float


Receipts = list[Receipt | ConflictError]


@dataclass(frozen=True)
class _Request:
    units: Sequence[Unit]
    agent: str
    skill: str | None
    asked_for: str | None
    """A unit is filed under its key's skill, and this one restricts it as well."""
    idempotency_key: str | None
    answer: asyncio.Future[Receipts]


class Contributions:
    """For use on one event loop."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._thread = ThreadPoolExecutor(1, "contributions")
        self._waiting: list[_Request] = []
        self._writing: asyncio.Task[None] | None = None

    async def add_one(
        self, caller: Caller, unit: Unit, skill: str | None, idempotency_key: str | None = None
    ) -> Receipt:
        [receipt] = await self.add(caller, [unit], skill, idempotency_key)
        if isinstance(receipt, ConflictError):
            raise receipt
        return receipt

    async def add(
        self, caller: Caller, sent: Sequence[Unit], skill: str | None, idempotency_key: str | None = None
    ) -> Receipts:
        if skill is not None and not is_name(skill):
            raise ValidationError.of(Issue("skill", f"should be a name of {NAME_RULE}"))
        for unit in sent:  # these claims are not the sender's to make
            unit.metadata.agent_id = caller.agent
            unit.metadata.validated_by = unit.metadata.x_quality = None
        answer: asyncio.Future[Receipts] = asyncio.get_running_loop().create_future()
        self._waiting.append(
            _Request(sent, caller.agent, caller.skill or skill, skill, idempotency_key, answer)
        )
        if self._writing is None:
            self._writing = asyncio.create_task(self._write())
        return await answer

    async def _write(self) -> None:
        loop = asyncio.get_running_loop()
        while group := self._waiting[:_REQUESTS_PER_COMMIT]:
            del self._waiting[: len(group)]
            results = await loop.run_in_executor(self._thread, self._commit, group)
            for request, result in zip(group, results, strict=True):
                if request.answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    request.answer.set_exception(result)
                else:
                    request.answer.set_result(result)
            await asyncio.sleep(0)  # the answers go out while the lock is free for other writers
        self._writing = None

    def _commit(self, group: Sequence[_Request]) -> Sequence[Receipts | Exception]:
        try:
            with self._home.db.transaction():
                return list(map(self._store if len(group) == 1 else self._store_apart, group))
        except Exception as error:
            return [error] * len(group)

    def _store_apart(self, request: _Request) -> Receipts | Exception:
        """One request's failure costs no other its units."""
        db = self._home.db
        try:
            with db.transaction():
                return self._store(request)
        except Exception as error:
            if not db.in_transaction:  # as on a full disk: SQLite has undone the whole group
                raise
            return error

    def _store(self, request: _Request) -> Receipts:
        db, agent, key = self._home.db, request.agent, request.idempotency_key
        if key and idempotency.unit_of_key(db, agent, key) not in (None, request.units[0].id):
            return [ConflictError("this Idempotency-Key was used for another unit")]
        also = [request.asked_for] if request.asked_for else []
        results = arrivals.add(self._home, request.units, request.skill, agent, also=also)
        if key and results[0] is not Result.CONFLICT:
            idempotency.remember(db, agent, key, request.units[0].id)
        return [
            self._receipt(unit, result, agent) for unit, result in zip(request.units, results, strict=True)
        ]

    def _receipt(self, unit: Unit, result: Result, agent: str) -> Receipt | ConflictError:
        if result is Result.CONFLICT:
            return ConflictError("this id cannot be used for this content: give the unit a new one")
        entry = units.get(self._home.db, unit.id, agent)
        if result is Result.STORED:
            return Receipt(entry, unit.metadata.quality_score)
        return Receipt(entry, json.loads(entry.json)["metadata"]["quality_score"])
