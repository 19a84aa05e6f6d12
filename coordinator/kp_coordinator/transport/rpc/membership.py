"""The Membership service of membership.proto."""

import asyncio
import time
from contextlib import suppress

import grpc

from kp_coordinator.base.authority import Authority
from kp_coordinator.base.schema import revision
from kp_coordinator.membership import enrolment, members
from kp_coordinator.membership.witness import Witness
from kp_coordinator.training import models, timetable
from kp_coordinator.transport.rpc.calls import StoppingError, unary
from kp_proto.errors import NotFoundError
from kp_proto.identity import PROTOCOL
from kp_proto.wire import membership_pb2 as wire
from kp_runtime.database import Database

_PARK_SECONDS = 50


class Membership:
    def __init__(self, database: Database, authority: Authority, witness: Witness, encoder: str) -> None:
        self.fetched: dict[tuple[str, str], int] = {}
        """The version of each (member, model) that this process last handed out."""
        self._database, self._authority, self._witness = database, authority, witness
        self._encoder = encoder
        self._changed = asyncio.Event()
        self._closed = False

    def handler(self) -> grpc.GenericRpcHandler:
        methods = {
            "Enrol": unary(wire.EnrolRequest, self._enrol),
            "Sync": unary(wire.SyncRequest, self._sync),
            "FetchModel": unary(wire.FetchModelRequest, self._fetch_model),
            "FetchDefinition": unary(wire.FetchModelRequest, self._fetch_definition),
            "Renew": unary(wire.RenewRequest, self._renew),
            "Rotate": unary(wire.EnrolRequest, self._rotate),
        }
        return grpc.method_handlers_generic_handler("kp.v1.Membership", methods)

    def wake(self) -> None:
        """Have every parked Sync look at the database again."""
        self._changed.set()
        self._changed.clear()

    def close(self) -> None:
        self._closed = True
        self.wake()

    async def _enrol(self, certificate: bytes, request: wire.EnrolRequest) -> wire.EnrolResponse:
        # On a thread, because it may wait for the write lock.
        issued = await asyncio.to_thread(
            enrolment.enrol, self._database, self._authority, certificate, request
        )
        self._witness.receive(request.identity, request.SerializeToString())
        return wire.EnrolResponse(certificate=issued)

    async def _renew(self, certificate: bytes, _: wire.RenewRequest) -> wire.EnrolResponse:
        return wire.EnrolResponse(certificate=enrolment.renew(self._database, self._authority, certificate))

    async def _rotate(self, certificate: bytes, request: wire.EnrolRequest) -> wire.EnrolResponse:
        # Receipts are saved first, so that they follow the member to its new identity.
        await asyncio.to_thread(self._witness.save)
        issued = await asyncio.to_thread(
            enrolment.rotate, self._database, self._authority, certificate, request
        )
        self._witness.receive(request.identity, request.SerializeToString())
        return wire.EnrolResponse(certificate=issued)

    async def _sync(self, certificate: bytes, request: wire.SyncRequest) -> wire.SyncResponse:
        database = self._database
        members.by_certificate(database, certificate)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PARK_SECONDS):
                while request.revision == revision(database):
                    if self._closed:
                        raise StoppingError("the coordinator is stopping")
                    await self._changed.wait()
        # The revision is read first: if more changes meanwhile, the next Sync is answered at once.
        response = wire.SyncResponse(
            revision=revision(database), protocol=PROTOCOL, time=time.time(), encoder=self._encoder
        )
        response.next_cycle, response.last_skipped = timetable.outlook(database)
        response.peers.extend(members.roster(database))
        for model in models.listings(database):
            if model.version:
                response.models.add(name=model.name, version=model.version)
        for name, digest in models.digests(database).items():
            response.definitions.add(name=name, digest=digest)
        members.by_certificate(database, certificate)  # it may have been revoked while it was parked
        return response

    async def _fetch_definition(self, certificate: bytes, request: wire.FetchModelRequest) -> wire.Definition:
        members.by_certificate(self._database, certificate)
        skill_md, tools = models.definition(self._database, request.name)
        return wire.Definition(skill_md=skill_md, tools=tools)

    async def _fetch_model(self, certificate: bytes, request: wire.FetchModelRequest) -> wire.Model:
        member = members.by_certificate(self._database, certificate)
        if not (model := models.latest(self._database, request.name)):
            raise NotFoundError("no trained model has this name")
        self.fetched[member.name, request.name] = model.version
        return wire.Model(
            name=request.name,
            version=model.version,
            tools=model.tools,
            encoder=model.encoder,
            weights=model.weights,
        )
