"""The node's two inward ports. Off loopback, keys and traces travel only under TLS."""

import gc
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from kp_node.api import otlp_grpc
from kp_node.api.app import new_app
from kp_node.base import ports
from kp_node.base.config import ApiSettings
from kp_node.console import console_app
from kp_node.home import CONFIG, Home
from kp_proto.errors import KPError, PortError, ValidationError
from kp_proto.limits import MAX_HEADER_BYTES

log = logging.getLogger(__name__)


_KEEP_ALIVE_SECONDS = 75  # well above the 5 s at which OpenTelemetry exporters send
_GOODBYE_SECONDS = 2


class _BoundedHeaders(HttpToolsProtocol):
    """The parser keeps a header of any length, and does so before any key is checked."""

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


async def serve(home: Home, settings: ApiSettings, stop: threading.Event, ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or SIGINT, calling `ready` once both ports are open."""
    tls = _tls_files(home, settings)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(
            _listen(home, settings, protected=bool(tls) or settings.behind_tls_proxy)
        )
        address, port = listener.getsockname()[:2]
        server = uvicorn.Server(_configure(home, settings, tls))
        grpc_port = await _serve_grpc(stack, home, settings, address, tls)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"{'https' if tls else 'http'}://{host}:{port}"
        ports.publish(home.path, url, port, grpc_port)
        stack.callback(ports.withdraw, home.path)
        log.info(
            "listening at %s%s", url, f", and for OTLP over gRPC on port {grpc_port}" if grpc_port else ""
        )
        gc.freeze()  # a full collection of the libraries' objects would pause every request
        ready()
        server.should_exit = stop.is_set()
        await server.serve([listener])


def _tls_files(home: Home, settings: ApiSettings) -> tuple[Path, Path] | None:
    if settings.tls_certificate and settings.tls_key:
        return home.path / settings.tls_certificate.expanduser(), home.path / settings.tls_key.expanduser()
    if settings.tls_certificate or settings.tls_key:
        raise ValidationError(
            f"{home.path / CONFIG}: set both api.tls_certificate and api.tls_key, or neither"
        )
    return None


def _listen(home: Home, settings: ApiSettings, protected: bool) -> socket.socket:
    try:
        choices = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ValidationError(f"{home.path / CONFIG}: api.host {settings.host!r} is no address") from None
    family, _, _, _, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
    if not protected and not ipaddress.ip_address(address[0]).is_loopback:
        raise ValidationError(
            f"{home.path / CONFIG}: on {settings.host}, keys and traces would travel in the clear: "
            "set api.tls_certificate and api.tls_key, or api.behind_tls_proxy if a proxy provides TLS"
        )
    try:
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise PortError(
            f"cannot listen on {settings.host} port {settings.port}: {os.strerror(error.errno or 0)}; "
            "choose another with --port or api.port"
        ) from None


def _configure(home: Home, settings: ApiSettings, tls: tuple[Path, Path] | None) -> uvicorn.Config:
    config = uvicorn.Config(
        new_app(home, (settings.host, *settings.host_names), console_app(home)),
        http=_BoundedHeaders,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # a query string holds what an agent searched for
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GOODBYE_SECONDS,
        ssl_certfile=tls[0] if tls else None,
        ssl_keyfile=tls[1] if tls else None,
    )
    try:
        config.load()
    except OSError as error:
        raise ValidationError(
            f"{home.path / CONFIG}: api.tls_certificate and api.tls_key should be matching PEM files: "
            f"{error.strerror}"
        ) from None
    return config


async def _serve_grpc(
    stack: AsyncExitStack, home: Home, settings: ApiSettings, address: str, tls: tuple[Path, Path] | None
) -> int | None:
    pems = (tls[0].read_bytes(), tls[1].read_bytes()) if tls else None
    try:
        return await stack.enter_async_context(otlp_grpc.serving(home, address, settings.grpc_port, pems))
    except (OSError, KPError):
        problem = (
            f"cannot listen for gRPC on {settings.host} port {settings.grpc_port}; "
            "choose another with --grpc-port or api.grpc_port"
        )
    if "grpc_port" in settings.model_fields_set:
        raise PortError(problem)
    # Often a collector has the standard port, and nobody meant to use gRPC with this node.
    log.warning("%s. Going on without OTLP over gRPC", problem)
    return None
