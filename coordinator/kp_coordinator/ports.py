"""The two ports that members dial, both on the running event loop."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

import grpc
import uvicorn
from starlette.types import ASGIApp

from kp_proto.errors import KPError
from kp_proto.limits import MAX_MESSAGE_BYTES

Address = IPv4Address | IPv6Address

_GRACE_SECONDS = 2
_KEEP_ALIVE_SECONDS = 75  # longer than a client's, so that we never close a connection it is about to use


class PortError(KPError):
    code = "PORT_ERROR"


def _endpoint(address: Address, port: int) -> str:
    return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"


def _listen(address: Address, port: int, setting: str) -> socket.socket:
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        return socket.create_server((str(address), port), family=family)
    except OSError as error:
        raise PortError(
            f"cannot listen on {_endpoint(address, port)}: {os.strerror(error.errno or 0)}; "
            f"see `listen` and `{setting}` in coordinator.toml"
        ) from None


@asynccontextmanager
async def rpc_port(
    address: Address, port: int, pem: Path, authority: bytes, services: Sequence[grpc.GenericRpcHandler]
) -> AsyncIterator[None]:
    _listen(address, port, "rpc_port").close()  # gRPC's own error does not say what is wrong
    options = {"grpc.so_reuseport": 0, "grpc.max_receive_message_length": MAX_MESSAGE_BYTES}
    server = grpc.aio.server(handlers=services, options=list(options.items()))
    key_and_certificate = pem.read_bytes()
    credentials = grpc.ssl_server_credentials(
        [(key_and_certificate, key_and_certificate)], authority, require_client_auth=True
    )
    try:
        server.add_secure_port(_endpoint(address, port), credentials)
    except RuntimeError:
        raise PortError(f"cannot listen on {_endpoint(address, port)}: see `rpc_port`") from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(_GRACE_SECONDS)


@asynccontextmanager
async def fleet_port(address: Address, port: int, pem: Path, app: ASGIApp) -> AsyncIterator[None]:
    listener = _listen(address, port, "fleet_port")
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    config = uvicorn.Config(
        app,
        ssl_certfile=pem,
        http="h11",  # it bounds the size of a request's head, and httptools does not
        ws="none",
        lifespan="off",
        proxy_headers=False,
        log_config=None,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    # `Server.serve` would take over the signals, and at the end wait for idle clients to close their TLS.
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        yield
    finally:
        for accepting in server.servers:
            accepting.close()
        await _drain(server)
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await _drain(server)  # the calls that began meanwhile, or were still reading their bodies


async def _drain(server: uvicorn.Server) -> None:
    if calls := server.server_state.tasks:
        await asyncio.wait(calls, timeout=_GRACE_SECONDS)
