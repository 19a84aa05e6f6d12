"""The Witness service of witness.proto."""

import asyncio

import grpc

from kp_coordinator.membership import members
from kp_coordinator.membership.witness import Witness
from kp_coordinator.transport.rpc.calls import unary
from kp_proto.wire import witness_pb2 as wire
from kp_runtime.database import Database


def witness_handler(database: Database, witness: Witness) -> grpc.GenericRpcHandler:
    async def cosign(certificate: bytes, request: wire.CosignRequest) -> wire.CosignResponse:
        member = members.by_certificate(database, certificate)
        return await asyncio.to_thread(witness.cosign, member.identity, request)

    async def testify(certificate: bytes, request: wire.TestifyRequest) -> wire.Testimony:
        member = members.by_certificate(database, certificate)
        return await asyncio.to_thread(witness.testify, member.identity, request.after)

    methods = {"Cosign": unary(wire.CosignRequest, cosign), "Testify": unary(wire.TestifyRequest, testify)}
    return grpc.method_handlers_generic_handler("kp.v1.Witness", methods)
