"""The node's two inward ports. Off loopback, keys and traces travel only under TLS."""

import asyncio
import gc
import ipaddress
import logging
import os
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from kp_node.api import otlp_grpc
from kp_node.api.app import new_app
from kp_node.base import ports
from kp_node.base.config import ApiSettings
from kp_node.console import console_app
from kp_node.home import CONFIG, Home
from kp_proto.errors import KPError, PortError, ValidationError
from kp_proto.limits import MAX_AGENT_CONNECTIONS, MAX_CALL_SECONDS
from kp_runtime import connections

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1  # a signal handler sets `stop`, and cannot wake the event loop


async def serve(home: Home, settings: ApiSettings, stop: threading.Event, ready: Callable[[], None]) -> None:
    """Serve until `stop` is set, calling `ready` once both ports are open."""
    tls = _tls_files(home, settings)
    connections.raise_open_file_limit()
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(
            _listen(home, settings, protected=bool(tls) or settings.behind_tls_proxy)
        )
        address, port = listener.getsockname()[:2]
        app = new_app(home, (settings.host, *settings.host_names), console_app(home))
        context = _tls_context(home, *tls) if tls else None
        grpc_port = await _serve_grpc(stack, home, settings, address, tls)
        await stack.enter_async_context(
            connections.serving(listener, app, context, MAX_CALL_SECONDS, MAX_AGENT_CONNECTIONS)
        )
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"{'https' if tls else 'http'}://{host}:{port}"
        ports.publish(home.path, url, port, grpc_port)
        stack.callback(ports.withdraw, home.path)
        log.info(
            "listening at %s%s", url, f", and for OTLP over gRPC on port {grpc_port}" if grpc_port else ""
        )
        gc.freeze()  # a full collection of the libraries' objects would pause every request
        ready()
        while not stop.is_set():
            await asyncio.sleep(_LOOK_SECONDS)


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


def _tls_context(home: Home, certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise ValidationError(
            f"{home.path / CONFIG}: api.tls_certificate and api.tls_key should be matching PEM files: "
            f"{error.strerror}"
        ) from None
    return context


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
