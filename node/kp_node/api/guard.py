"""What every request passes before any route sees it: its host, its key, its size and the node's load.

A route that is added later is closed without anyone having to remember. The console is a separate
application with a login of its own, so no key reaches it and no session reaches a route.
"""

import base64
from collections.abc import Iterable
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kp_node.api import otlp_http
from kp_node.api.auth import Caller, authenticate
from kp_node.api.capacity import Capacity
from kp_node.api.errors import RETRY_SECONDS, ForeignHostError, UnavailableError, error_response
from kp_node.home import Home
from kp_proto.errors import (
    AuthenticationError,
    ForbiddenError,
    RateLimitError,
    TooLargeError,
    ValidationError,
)
from kp_proto.limits import MAX_BYTES_AT_ONCE, MAX_RECORD_BYTES, MAX_REQUESTS_AT_ONCE

CONSOLE = "/console"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PAGES = ("/docs", "/openapi.json")
_ALWAYS = [
    (b"kp-schema-version", b"v1"),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
]


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope["kp.caller"]
    return caller


class Guard:
    def __init__(self, app: ASGIApp, home: Home, host_names: Iterable[str], console: ASGIApp) -> None:
        self._app, self._home, self._console = app, home, console
        self._names = {name.lower() for name in (*_LOOPBACK, *host_names)}
        busy = RateLimitError("the node is overloaded; nothing of this request was stored", RETRY_SECONDS)
        self._capacity = Capacity(MAX_REQUESTS_AT_ONCE, MAX_BYTES_AT_ONCE, busy)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = False

        async def send_marked(message: Message) -> None:
            nonlocal answering
            if message["type"] == "http.response.start":
                answering = True
                message["headers"] = [*message.get("headers", ()), *_ALWAYS]
            await send(message)

        try:
            await self._admit(scope, receive, send_marked)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = error_response(error)
            if isinstance(error, AuthenticationError) and scope["path"] in _PAGES:
                response.headers["WWW-Authenticate"] = 'Basic realm="Give an API key as the password"'
            if not answering:
                await response(scope, receive, send_marked)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if scope["path"] != "/health":  # a probe names the pod's address, and the answer holds no secret
            self._verify_host(scope, headers)
        scope["state"]["keep"]()
        if f"{scope['path']}/".startswith(f"{CONSOLE}/"):
            await self._console(scope, receive, send)  # which takes no origin but its own
            return
        self._verify_origin(headers)
        if (scope["method"], scope["path"]) == ("GET", "/") and "text/html" in headers.get("accept", ""):
            await RedirectResponse(CONSOLE, 303)(scope, receive, send)
            return
        # OTLP has its own form for a refusal, so its routes check the key, the size and the load themselves.
        if scope["path"] == "/health" or (scope["method"] == "POST" and scope["path"] in otlp_http.PATHS):
            await self._app(scope, receive, send)
            return
        authorization = headers.get("authorization")
        if scope["path"] in _PAGES:
            authorization = _from_browser(authorization)
        scope["kp.caller"] = authenticate(self._home, authorization)
        scope["state"]["keep"](scope["kp.caller"].agent)
        _verify_size(int(headers.get("content-length", 0)))
        try:
            self._home.apply_policy()  # a tightened skill or node.toml holds from this very request
        except ValidationError as error:
            raise UnavailableError(f"the operator must mend the node's settings: {error}") from None
        await self._serve(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_counted() -> Message:
            nonlocal received
            message = await receive()
            size = len(message.get("body", b""))
            received += size
            _verify_size(received)
            hold(size)
            return message

        with self._capacity.place() as hold:
            await self._app(scope, receive_counted, send)

    def _verify_host(self, scope: Scope, headers: Headers) -> None:
        """Keep out a web page that reaches the node through the browser of someone inside."""
        own_address = scope["server"][0]
        if (name := _host_name(headers.get("host", ""))) not in self._names and name != own_address:
            raise ForeignHostError("the node does not go by this name: add it to api.host_names in node.toml")

    def _verify_origin(self, headers: Headers) -> None:
        origin = headers.get("origin")
        if origin is not None and _host_name(origin.partition("://")[2]) not in self._names:
            raise ForbiddenError("pages from other hosts may not call the node")


def _host_name(authority: str) -> str:
    name, colon, port = authority.lower().rpartition(":")
    return (name if colon and port.isdigit() else authority.lower()).removeprefix("[").removesuffix("]")


def _from_browser(authorization: str | None) -> str | None:
    """A browser can send a key only as a password. It sends it again unasked, so only the docs take one."""
    scheme, _, credentials = (authorization or "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return "Bearer " + base64.b64decode(credentials).decode().partition(":")[2]
    return authorization


def _verify_size(size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise TooLargeError(f"a request has at most {MAX_RECORD_BYTES:,} bytes")
