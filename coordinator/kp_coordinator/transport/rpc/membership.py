"""The Membership service of membership.proto."""

import asyncio
import time
from contextlib import suppress

import grpc
from cryptography.hazmat.primitives.serialization import Encoding

from kp_coordinator.base.authority import Authority
from kp_coordinator.base.schema import revision
from kp_coordinator.base.settings import CoordinatorSettings
from kp_coordinator.membership import enrolment, members
from kp_coordinator.membership.witness import Witness
from kp_coordinator.training import models, timetable
from kp_coordinator.transport.rpc.calls import StoppingError, unary
from kp_proto.errors import NotFoundError
from kp_proto.identity import PROTOCOL, identity_of
from kp_proto.limits import MAX_NAME_LENGTH
from kp_proto.wire import membership_pb2 as wire
from kp_runtime.database import Database
from kp_runtime.sqlite import sqlite3

_PARK_SECONDS = 50
_CONTACT_SECONDS = 30


class Membership:
    def __init__(
        self, database: Database, authority: Authority, witness: Witness, settings: CoordinatorSettings
    ) -> None:
        self.fetched: dict[tuple[str, str], int] = {}
        """The version of each (member, model) that this process last handed out."""
        self._database, self._authority, self._witness = database, authority, witness
        self._settings = settings
        self._noted: dict[str, tuple[bytes, str, float]] = {}
        """Each member's certificate and version as last stored, and when."""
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
            "Leave": unary(wire.LeaveRequest, self._leave),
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

    async def _leave(self, certificate: bytes, _: wire.LeaveRequest) -> wire.LeaveResponse:
        await asyncio.to_thread(members.leave, self._database, certificate)
        return wire.LeaveResponse()

    async def _note_contact(self, certificate: bytes, version: str) -> None:
        """Each is a durable write, so a member that calls often is noted only now and then."""
        member, now = members.by_certificate(self._database, certificate), time.monotonic()
        noted = self._noted.get(member.name)
        if noted and noted[:2] == (certificate, version or noted[1]) and now - noted[2] < _CONTACT_SECONDS:
            return
        with suppress(sqlite3.OperationalError):  # a full disk is no reason to withhold the models
            await asyncio.to_thread(members.note_contact, self._database, member, version, certificate)
            self._noted[member.name] = certificate, version, now

    async def _sync(self, certificate: bytes, request: wire.SyncRequest) -> wire.SyncResponse:
        database = self._database
        await self._note_contact(certificate, request.version[:MAX_NAME_LENGTH])
        with suppress(TimeoutError):
            async with asyncio.timeout(_PARK_SECONDS):
                while request.revision == revision(database):
                    if self._closed:
                        raise StoppingError("the coordinator is stopping")
                    await self._changed.wait()
        # The revision is read first: if more changes meanwhile, the next Sync is answered at once.
        response = wire.SyncResponse(
            revision=revision(database),
            protocol=PROTOCOL,
            time=time.time(),
            encoder=self._settings.encoder,
            host=self._settings.host,
            authorities=[one.public_bytes(Encoding.DER) for one in self._authority.certificates],
            witness=identity_of(self._authority.witness_key),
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
