"""An HTTPS port on which no caller can hold more than its share of time or connections.

Every connection starts as a stranger's, on a short deadline that covers the TLS handshake. The application
extends it by calling `scope["state"]["keep"]`, with a member's name once the caller has proved to be one.
A group that is full loses its oldest connection, so strangers displace only each other.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from kp_proto.limits import MAX_MEMBER_CONNECTIONS, MAX_STRANGER_CONNECTIONS, MAX_STRANGER_SECONDS

GRACE_SECONDS = 2
_KEEP_ALIVE_SECONDS = 75  # longer than a client's, so that we never close a connection it is about to use

_log = logging.getLogger(__name__)


class _Protocol(H11Protocol):
    """h11 bounds the size of a request's head, and httptools does not."""

    lost: asyncio.Event

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.lost.set()


@asynccontextmanager
async def serving(
    listener: socket.socket, app: ASGIApp, tls: ssl.SSLContext, call_seconds: float
) -> AsyncIterator[None]:
    """Serve `app`. A call that is kept has `call_seconds` to arrive and be answered."""
    port = _Port(app, tls, call_seconds)
    with listener:
        listener.setblocking(False)
        accepting = asyncio.create_task(port.accept(listener))
        try:
            yield
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            await port.close()


class _Port:
    def __init__(self, app: ASGIApp, tls: ssl.SSLContext, call_seconds: float) -> None:
        self._config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            access_log=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        self._config.load()
        self._tls, self._kept_seconds = tls, call_seconds + _KEEP_ALIVE_SECONDS
        self._state = ServerState()
        self._tasks: set[asyncio.Task[None]] = set()
        self._groups: dict[str | None, list[asyncio.Timeout]] = {}

    async def accept(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:  # out of descriptors, say
                _log.error("cannot accept a connection: %s", error)
                await asyncio.sleep(1)
                continue
            task = asyncio.create_task(self._attend(connection))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(0)  # `sock_accept` does not yield while callers are queued

    async def close(self) -> None:
        await self._drain()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._drain()  # the calls that began meanwhile, or were still reading their bodies

    async def _drain(self) -> None:
        if calls := self._state.tasks:
            await asyncio.wait(calls, timeout=GRACE_SECONDS)

    async def _attend(self, connection: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        deadline, owner, transport = asyncio.timeout(MAX_STRANGER_SECONDS), None, None

        def keep(member: str | None = None) -> None:
            nonlocal owner
            if deadline in self._groups[owner] and not deadline.expired():
                deadline.reschedule(loop.time() + self._kept_seconds)
                if member is not None and owner is None:
                    self._groups[None].remove(deadline)
                    owner = member
                    self._join(member, deadline, MAX_MEMBER_CONNECTIONS)

        protocol = _Protocol(self._config, self._state, {"keep": keep})
        protocol.lost = asyncio.Event()
        try:
            with suppress(OSError):  # a timeout, a failed handshake or a reset
                async with deadline:
                    self._join(None, deadline, MAX_STRANGER_CONNECTIONS)
                    transport, _ = await loop.connect_accepted_socket(
                        lambda: protocol, connection, ssl=self._tls
                    )
                    await protocol.lost.wait()
        finally:
            with suppress(ValueError):
                self._groups[owner].remove(deadline)
            if transport:
                transport.abort()

    def _join(self, owner: str | None, deadline: asyncio.Timeout, limit: int) -> None:
        group = self._groups.setdefault(owner, [])
        group.append(deadline)
        if len(group) > limit and not (oldest := group.pop(0)).expired():
            oldest.reschedule(0)
