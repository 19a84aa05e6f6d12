"""The Fleet API as members see it. A call passes, in order:

1. `_Door`: one of five paths, a key that is a member's right now, and a body of bounded size.
2. Flower's own parsing and node authentication, which tie the call's node id to that key.
3. `_Desk`: sessions, parked pulls, and the check that Flower lacks, that a reply comes from its caller.
4. Flower's own handler. Pulls and pushes call it directly: their route would add four trips to a thread.
"""

import asyncio
import base64
from contextlib import suppress
from http import HTTPStatus

from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    DeactivateNodeRequest,
    PullMessagesRequest,
    PullMessagesResponse,
    PushMessagesRequest,
    PushMessagesResponse,
)
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER
from flwr.supercore.error import http_error_translator
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.superlink.routers.fleet.node_auth import authenticate_node
from flwr.superlink.servicer.fleet import fleet_handlers
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kp_coordinator.membership import members
from kp_coordinator.membership.witness import Witness
from kp_coordinator.transport.flower.link import Link, Session
from kp_proto.limits import MAX_CALL_BYTES, MAX_MESSAGE_BYTES
from kp_runtime.database import Database

_PARK_SECONDS = 20  # Flower's client gives up after 30
_HEARTBEAT_SECONDS = 10
BODY_LIMITS = {
    "/v1/fleet/activate-node": MAX_CALL_BYTES,
    "/v1/fleet/deactivate-node": MAX_CALL_BYTES,
    "/v1/fleet/send-node-heartbeat": MAX_CALL_BYTES,
    "/v1/fleet/pull-messages": MAX_CALL_BYTES,
    "/v1/fleet/push-messages": MAX_MESSAGE_BYTES,
}


def _refusal(status: HTTPStatus, cause: str) -> Response:
    return JSONResponse({"detail": cause}, status)


_NO_SUCH_CALL = _refusal(HTTPStatus.NOT_FOUND, "there is no such call")
_STRANGER = _refusal(HTTPStatus.UNAUTHORIZED, "this key belongs to no member, or was revoked")
_NO_LENGTH = _refusal(HTTPStatus.LENGTH_REQUIRED, "a call must state its length")
_TOO_LARGE = _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the body is too large")
_NOT_ACTIVE = _refusal(HTTPStatus.PRECONDITION_FAILED, "this node is not active: activate it again")
_MALFORMED = _refusal(HTTPStatus.BAD_REQUEST, "push one reply, with a childless object tree of its id")
_IMPOSTOR = _refusal(HTTPStatus.FORBIDDEN, "a node replies only as itself")
_STOPPING = _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the coordinator is stopping")


def fleet_app(link: Link, database: Database, witness: Witness) -> ASGIApp:
    # The desk calls Flower's node authentication itself. Flower's other middlewares serve the Control API
    # and event logs, and only cost time here.
    link.app.user_middleware = [
        Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
        Middleware(ProtobufTranslationMiddleware),
        Middleware(_Desk, link, database, witness),
    ]
    return _Door(link, database)


class _Door:
    def __init__(self, link: Link, database: Database) -> None:
        self._link, self._database = link, database

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._admit(scope, receive)(scope, receive, send)

    def _admit(self, scope: Scope, receive: Receive) -> ASGIApp:
        if scope["method"] != "POST" or scope["path"] not in BODY_LIMITS:
            return _NO_SUCH_CALL
        if self._link.closed:
            return _STOPPING
        headers = Headers(scope=scope)
        try:
            key = base64.b64decode(headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER, ""), validate=True)
        except ValueError:
            return _STRANGER
        if not (member := members.by_flower_key(self._database, key)):
            return _STRANGER
        # The HTTP parser holds a body to its stated length, unless it is chunked.
        if "transfer-encoding" in headers or "content-length" not in headers:
            return _NO_LENGTH
        if int(headers["content-length"]) > BODY_LIMITS[scope["path"]]:
            return _TOO_LARGE
        scope["state"]["keep"]()
        # Flower's middlewares wrap `receive`; only the server's own tells cheaply of a lost connection.
        scope["state"].update(member=member, node_id=self._link.register(member), hang_up=receive)
        return self._link.app


class _Desk:
    def __init__(self, app: ASGIApp, link: Link, database: Database, witness: Witness) -> None:
        self._flower, self._link, self._database, self._witness = app, link, database, witness

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        authenticate_node(Request(scope))
        scope["state"]["keep"](scope["state"]["member"].name)
        request = scope["state"]["protobuf_request"]
        session = self._link.session(scope["state"]["node_id"])
        if isinstance(request, PushMessagesRequest):
            self._witness.receive(scope["state"]["member"].identity, await Request(scope, receive).body())
        if isinstance(request, ActivateNodeRequest):
            await self._activate(session, scope, receive, send)
        elif session is None:
            await _NOT_ACTIVE(scope, receive, send)
        elif isinstance(request, PullMessagesRequest):
            await (await self._pull(session, request, scope))(scope, receive, send)
        elif isinstance(request, PushMessagesRequest):
            await self._push(session, request, scope)(scope, receive, send)
        else:
            await self._flower(scope, receive, send)
            if isinstance(request, DeactivateNodeRequest):
                self._link.end(session, "disconnected")

    async def _activate(self, old: Session | None, scope: Scope, receive: Receive, send: Send) -> None:
        if old:
            # It crashed or lost its connection, and Flower would turn it away until it timed out.
            self._link.end(old, "started over")

        async def begin_then_send(event: Message) -> None:
            if event.get("status") == HTTPStatus.OK:
                self._link.begin(scope["state"]["node_id"], scope["state"]["member"])
            await send(event)

        await self._flower(scope, receive, begin_then_send)

    async def _pull(self, session: Session, request: PullMessagesRequest, scope: Scope) -> Response:
        if not (session.has_mail or self._link.closed):
            await self._park(session, scope["state"]["hang_up"])
        if not members.by_flower_key(self._database, session.member.flower_key):
            return _STRANGER
        if self._link.closed:
            return _STOPPING
        if session.ended:  # so a dead process's pull never takes the mail of the one that replaced it
            return _NOT_ACTIVE
        letter = session.letter
        if letter is None or letter.delivered:
            return _answer(scope, PullMessagesResponse())
        letter.delivered = True
        state = self._link.state
        return _answer(scope, fleet_handlers.pull_messages(request, state, state.object_store))

    async def _park(self, session: Session, hang_up: Receive) -> None:
        async def watch() -> None:
            await hang_up()  # the body has been read, so all that can still arrive is the disconnection
            self._link.end(session, "lost its connection")

        watcher = asyncio.create_task(watch())
        session.is_parked = True
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PARK_SECONDS):
                    while not (session.has_mail or session.ended or self._link.closed):
                        session.bell.clear()
                        await session.bell.wait()
        finally:
            session.is_parked = False
            watcher.cancel()

    def _push(self, session: Session, request: PushMessagesRequest, scope: Scope) -> Response:
        if len(request.messages_list) != 1 or len(request.message_object_trees) != 1:
            return _MALFORMED
        metadata, tree = request.messages_list[0].metadata, request.message_object_trees[0]
        if metadata.src_node_id != session.node_id:
            return _IMPOSTOR
        if tree.children or tree.object_id != metadata.message_id:
            return _MALFORMED
        letter = session.letter
        if letter is None or letter.answered or letter.id != metadata.reply_to_message_id:
            # A retry or a late reply is no fault of the node's, and Flower would keep a record of each.
            return _answer(scope, PushMessagesResponse())
        # Flower withholds the reply of a node whose heartbeat is overdue, as it is just after a stall.
        self._link.state.acknowledge_node_heartbeat(session.node_id, _HEARTBEAT_SECONDS)
        try:
            return _answer(scope, fleet_handlers.push_messages(request, self._link.state))
        finally:
            letter.answered = True
            self._link.notify()


def _answer(scope: Scope, response: PullMessagesResponse | PushMessagesResponse) -> Response:
    """Answer as Flower's routes do: its translation middleware serialises what is left in the state."""
    scope["state"]["protobuf_response"] = response
    return Response()
