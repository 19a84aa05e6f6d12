"""Routes that take JSON. FastAPI describes each from its signature, and the body is read here.

FastAPI's own reading takes NaN and contradictory keys, needs a Content-Type, holds up the event loop on a
large body, and costs a tenth of a whole call.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from kp_node.api.errors import UnavailableError
from kp_node.intake.json_text import decode
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import KIB, MAX_BODY_SECONDS, MAX_NESTING

_SMALL_BODY = 256 * KIB

T = TypeVar("T")


class ReadBy(NamedTuple):
    """Annotates a body that is read by something other than its model's `parse`."""

    read: Callable[[Any], Any]
    wrapping: int = 0
    """How many levels of JSON lie around a record."""
    stored: bool = True
    """Only what is stored needs the checks that make `decode` several times slower than a plain parser."""


class JsonRoute(APIRoute):
    """For a coroutine that takes `request`, one body, and any texts from the path, query or headers."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        declared = self.dependant
        if not declared.body_params:
            return super().get_route_handler()
        [body] = declared.body_params
        shape = get_type_hints(self.endpoint, include_extras=True)[body.name]
        marks = [mark for mark in getattr(shape, "__metadata__", ()) if isinstance(mark, ReadBy)]
        reader = marks[0] if marks else ReadBy(shape.parse)

        async def handle(request: Request) -> Response:
            arguments = {
                **request.path_params,
                **{field.name: request.query_params.get(field.alias) for field in declared.query_params},
                **{field.name: request.headers.get(field.alias) for field in declared.header_params},
                body.name: await read_json(request, *reader),
            }
            response: Response = await self.endpoint(request, **arguments)
            return response

        return handle


class Shortcut:
    """Calls these routes directly. The router and its layers would add a tenth to the time of advice."""

    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._handlers = {
            (method, route.path): route.get_route_handler()
            for route in routes
            if isinstance(route, JsonRoute)
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handle = self._handlers.get((scope["method"], scope["path"]))
        serve = self._app if handle is None else await handle(Request(scope, receive))
        await serve(scope, receive, send)


async def read_json(request: Request, shape: Callable[[Any], T], wrapping: int = 0, stored: bool = True) -> T:
    """The body, as `shape` makes it."""
    try:
        async with asyncio.timeout(MAX_BODY_SECONDS):
            body = await request.body()
    except TimeoutError:
        raise UnavailableError(f"the body did not arrive within {MAX_BODY_SECONDS} s") from None

    def read() -> T:
        if not stored:
            with suppress(ValueError):  # `decode` then mends the text, or names what is wrong with it
                return shape(from_json(body, allow_inf_nan=False))
        try:
            text = body.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValidationError.of(Issue("", f"the body is not UTF-8 at byte {error.start}")) from None
        return shape(decode(text, MAX_NESTING + wrapping))

    # A small body is read sooner than a thread is woken; a large one must not hold up other requests.
    return read() if len(body) <= _SMALL_BODY else await asyncio.to_thread(read)
