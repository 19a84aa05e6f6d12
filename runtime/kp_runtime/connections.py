"""An HTTP port on which no caller can hold more than its share of time or connections.

Every connection starts as a stranger's, on a short deadline that covers the TLS handshake. The application
extends it by calling `scope["state"]["keep"]`, with the caller's name once the caller has proved who it is.
A group that is full loses the connection that has been quiet longest, so strangers displace only each other.
"""

import asyncio
import logging
import resource
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from kp_proto.limits import MAX_HEADER_BYTES, MAX_STRANGER_CONNECTIONS, MAX_STRANGER_SECONDS

GRACE_SECONDS = 2
_KEEP_ALIVE_SECONDS = 75  # longer than a client's, so that we never close a connection it is about to use

_log = logging.getLogger(__name__)


def raise_open_file_limit() -> int:
    """The usual soft limit of 1,024 is too few for a busy port. Returns the limit now in force."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS refuses its own hard limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


class _Protocol(HttpToolsProtocol):
    """Bounds a request's head, which the parser would keep at any length before any key is checked."""

    lost: asyncio.Event
    _header_bytes: int | None = 0

    def data_received(self, data: bytes) -> None:
        if self._header_bytes is not None and self._header_bytes > MAX_HEADER_BYTES:
            self.send_400_response("The headers are too long.")
            return
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.lost.set()


@asynccontextmanager
async def serving(
    listener: socket.socket, app: ASGIApp, tls: ssl.SSLContext | None, call_seconds: float, per_caller: int
) -> AsyncIterator[None]:
    """Serve `app`. A call that is kept has `call_seconds` to arrive and be answered."""
    port = _Port(app, tls, call_seconds, per_caller)
    with listener:
        listener.setblocking(False)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        accepting = asyncio.create_task(port.accept(listener))
        try:
            yield
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            await port.close()


class _Port:
    def __init__(
        self, app: ASGIApp, tls: ssl.SSLContext | None, call_seconds: float, per_caller: int
    ) -> None:
        self._config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            access_log=False,  # a query string holds what an agent searched for
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        self._config.load()
        self._tls, self._kept_seconds, self._per_caller = tls, call_seconds + _KEEP_ALIVE_SECONDS, per_caller
        self._state = ServerState()
        self._tasks: set[asyncio.Task[None]] = set()
        # The deadlines of each caller's connections, in the order of their last use. None is the strangers.
        self._groups: dict[str | None, dict[asyncio.Timeout, None]] = {}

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

        def keep(caller: str | None = None) -> None:
            nonlocal owner
            if deadline in self._groups[owner] and not deadline.expired():
                deadline.reschedule(loop.time() + self._kept_seconds)
                del self._groups[owner][deadline]
                owner = caller or owner
                self._join(owner, deadline)

        protocol = _Protocol(self._config, self._state, {"keep": keep})
        protocol.lost = asyncio.Event()
        try:
            with suppress(OSError):  # a timeout, a failed handshake or a reset
                async with deadline:
                    self._join(None, deadline)
                    transport, _ = await loop.connect_accepted_socket(
                        lambda: protocol, connection, ssl=self._tls
                    )
                    await protocol.lost.wait()
        finally:
            self._groups[owner].pop(deadline, None)
            if transport:
                transport.abort()

    def _join(self, owner: str | None, deadline: asyncio.Timeout) -> None:
        group = self._groups.setdefault(owner, {})
        group[deadline] = None
        if len(group) > (MAX_STRANGER_CONNECTIONS if owner is None else self._per_caller):
            del group[quietest := next(iter(group))]
            if not quietest.expired():
                quietest.reschedule(0)
