"""What every request to the console passes: its origin, its size, its session, its CSRF token and its role.

No agent's key counts here, and a page that is added later is closed without anyone having to remember.
"""

import asyncio
import hmac
import threading
from collections.abc import Mapping
from importlib.resources import files

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from kp_node.api.errors import UnavailableError, WrongMethodError, presentable
from kp_node.api.guard import CONSOLE
from kp_node.base import actors
from kp_node.console import rendering
from kp_node.console.pages import (
    accuracy,
    budget,
    journal,
    ledger,
    overview,
    peers,
    pool,
    review,
    skills,
    tools,
    traces,
)
from kp_node.console.rendering import link
from kp_node.console.signing_in import FROM_OTHER_SITES, SIGN_IN, SignIn
from kp_node.console.verifier import Verifier
from kp_node.console.visit import Handler, Visit
from kp_node.console.warming import warm_up
from kp_node.home import Home
from kp_node.store import console_sessions
from kp_proto.errors import AuthenticationError, ForbiddenError, KPError, NotFoundError, TooLargeError
from kp_proto.limits import MAX_FORM_BYTES, MAX_FORM_SECONDS

_SIGN_OUT = "/sign-out"
_ASSETS = {"/console.css": "text/css", "/icon.svg": "image/svg+xml"}
_HANDLERS: dict[tuple[str, str], Handler] = {
    (method, path): handler
    for section in (overview, ledger, journal, skills, tools, budget, accuracy, traces, review, pool, peers)
    for method, path, handler in section.ROUTES
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Console:
    def __init__(self, home: Home) -> None:
        self._home, self._verifier = home, Verifier(home)
        self._cold = threading.Lock()  # taken once, and never released
        self._ways_in = SignIn(home)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope, receive), scope["path"].removeprefix(CONSOLE).rstrip("/")
        try:
            if (request.method, path) not in FROM_OTHER_SITES:
                _verify_origin(request)
            fields = await _form(request) if request.method == "POST" else request.query_params
            response = await run_in_threadpool(self._answer, request, path, fields)
            if "kp.user" in scope:  # so that strangers' idle connections cannot cut a download short
                scope["state"]["keep"](scope["kp.user"])
        except ClientDisconnect:
            return
        except Exception as error:
            response = rendering.page("refused", presentable(error))
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    def _answer(self, request: Request, path: str, fields: Mapping[str, str]) -> Response:
        db, method = self._home.db, request.method
        if method not in ("GET", "POST"):
            raise WrongMethodError("the console takes only GET and POST")
        if path in _ASSETS:
            asset = files("kp_node.console") / "static" / path.removeprefix("/")
            return Response(asset.read_bytes(), media_type=_ASSETS[path])
        if (method, path) in self._ways_in.routes:
            return self._sign_in(request, path, fields)
        session = console_sessions.resume(db, request.cookies.get(self._ways_in.cookie, ""))
        if session is None:
            if method == "GET":
                return RedirectResponse(link(SIGN_IN), 303)
            ended = AuthenticationError("you are not signed in, so nothing was changed")
            return self._ways_in.form(ended)
        request.scope["kp.user"] = session.actor
        visit = Visit(self._home, self._verifier, session, path, fields)
        if method == "POST" and not hmac.compare_digest(
            visit.text("csrf").encode(), visit.csrf_token.encode()
        ):
            raise ForbiddenError("this form is not from your session, so nothing was changed: load it again")
        if (method, path) == ("POST", _SIGN_OUT):
            console_sessions.end(db, session)
            response = RedirectResponse(link(SIGN_IN), 303)
            response.delete_cookie(self._ways_in.cookie, path=CONSOLE)
            return response
        try:
            if (method, path) not in _HANDLERS:
                raise NotFoundError("the console has no such page")
            self._home.apply_policy()  # a tightened node.toml holds for what this very page shows
            if not visit.may(method, path):
                raise ForbiddenError("an auditor reads the ledger and reports, and this is for operators")
            with actors.acting_as(session.actor):
                return _HANDLERS[method, path](visit)
        except Exception as error:
            return visit.page("problem", problem=presentable(error))

    def _sign_in(self, request: Request, path: str, fields: Mapping[str, str]) -> Response:
        if self._cold.acquire(blocking=False):
            threading.Thread(target=warm_up, args=(self._home,), name="warming", daemon=True).start()
        try:
            return self._ways_in.routes[request.method, path](request, fields)
        except KPError as error:
            return self._ways_in.form(error)


def _verify_origin(request: Request) -> None:
    """SameSite alone would let in a page from another port of this host, such as an agent's."""
    site, origin = request.headers.get("sec-fetch-site", "none"), request.headers.get("origin")
    foreign = origin is not None and origin.partition("://")[2].lower() != request.headers["host"].lower()
    if foreign or site not in ("same-origin", "none"):
        raise ForbiddenError("the console takes no request that another site made")


async def _form(request: Request) -> QueryParams:
    body = b""
    try:
        async with asyncio.timeout(MAX_FORM_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_FORM_BYTES:
                    raise TooLargeError(f"a form has at most {MAX_FORM_BYTES:,} bytes")
    except TimeoutError:
        raise UnavailableError(f"the form did not arrive within {MAX_FORM_SECONDS} s") from None
    return QueryParams(body)
