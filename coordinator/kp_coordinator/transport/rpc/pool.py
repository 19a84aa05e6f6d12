"""The Pool service of pool.proto. The work is done on threads of its own, so rounds never queue behind it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

import grpc

from kp_coordinator.base.settings import CoordinatorSettings
from kp_coordinator.membership import members, reputation
from kp_coordinator.membership.rates import Rates
from kp_coordinator.membership.witness import Witness
from kp_coordinator.pool import mirror, parts, votes
from kp_coordinator.transport.rpc.calls import R, unary
from kp_proto.wire import pool_pb2 as wire
from kp_runtime.database import Database


class Pool:
    def __init__(self, database: Database, settings: CoordinatorSettings, witness: Witness) -> None:
        self._database, self._rates, self._witness = database, Rates(settings), witness
        self._writer, self._reader = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        """Each member has one write in the writer's queue, so that a busy one cannot starve the rest."""

    def handler(self) -> grpc.GenericRpcHandler:
        methods = {
            "Release": unary(wire.PatternRelease, self._writing(parts.release)),
            "Contribute": unary(wire.Contribution, self._writing(parts.contribute)),
            "Withdraw": unary(wire.Withdrawal, self._writing(parts.withdraw)),
            "Vote": unary(wire.Ballot, self._writing(votes.vote)),
            "Mirror": unary(wire.MirrorRequest, self._mirror),
        }
        return grpc.method_handlers_generic_handler("kp.v1.Pool", methods)

    def close(self) -> None:
        for threads in (self._writer, self._reader):
            threads.shutdown(cancel_futures=True)

    def _account(self, certificate: bytes) -> int:
        return members.account_of(self._database, members.by_certificate(self._database, certificate).name)

    def _writing(
        self, write: Callable[[Database, int, R], None]
    ) -> Callable[[bytes, R], Awaitable[wire.Accepted]]:
        async def method(certificate: bytes, request: R) -> wire.Accepted:
            account = self._account(certificate)
            tier = reputation.tier(reputation.points(self._database, account))
            self._rates.charge(account, tier, time.monotonic())
            member = members.by_certificate(self._database, certificate)
            self._witness.receive(member.identity, request.SerializeToString())
            async with self._turns[account]:
                # Asked again, since the member may be revoked while its write waits.
                work = self._writer.submit(lambda: write(self._database, self._account(certificate), request))
                await asyncio.wrap_future(work)
            return wire.Accepted()

        return method

    async def _mirror(self, certificate: bytes, request: wire.MirrorRequest) -> wire.MirrorPage:
        work = self._reader.submit(mirror.page, self._database, self._account(certificate), request)
        return await asyncio.wrap_future(work)
