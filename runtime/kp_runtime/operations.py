"""The operations port: Prometheus metrics at /metrics and readiness at /ready. It needs no key."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, make_wsgi_app

from kp_proto.errors import KPError


@dataclass(frozen=True)
class _Collector:
    collect: Callable[[], Iterable[Metric]]


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is no event."""


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        """Nor is a scrape."""


@contextmanager
def serving(
    host: str, port: int, metrics: Callable[[], Iterable[Metric]], problems: Callable[[], list[str]]
) -> Iterator[int]:
    """Yields the port. /ready answers 200, or 503 with a line for each problem."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Collector(metrics))
    scrape = make_wsgi_app(registry)

    def app(request: dict[str, Any], respond: Callable[..., Any]) -> Any:
        if request["PATH_INFO"] == "/metrics":
            return scrape(request, respond)
        status, lines = "404 Not Found", ["see /metrics and /ready"]
        if request["PATH_INFO"] == "/ready":
            status, lines = (
                ("503 Service Unavailable", found) if (found := problems()) else ("200 OK", ["ready"])
            )
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{line}\n".encode() for line in lines]

    try:
        server = make_server(host, port, app, _Server, _Handler)
    except OSError as error:
        raise KPError(f"cannot serve metrics on {host} port {port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="operations", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
