"""MCP over streamable HTTP. It keeps no sessions, so each call has the rights of its own key and no other."""

import asyncio
import json
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from anyio.from_thread import run
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kp_node.api import reads
from kp_node.api.advice import Answers
from kp_node.api.auth import Caller
from kp_node.api.bodies import Question
from kp_node.api.contributions import Contributions
from kp_node.api.guard import caller_of
from kp_node.api.knowledge import summary_of
from kp_node.api.queries import UnitSearch
from kp_node.api.routing import read_json
from kp_node.home import Home
from kp_node.intake.files import unit_of
from kp_node.intake.json_text import decode
from kp_node.search import search
from kp_proto.limits import MAX_BYTES_AT_ONCE

_ENVELOPE_DEPTH = 2


@dataclass(frozen=True)
class _OwnNode:
    """Called on the SDK's worker threads. It parses JSON within arguments, so they are decoded again."""

    home: Home
    contributions: Contributions
    answers: Answers
    caller: Caller

    def advise(self, skill: str | None, **question: Any) -> dict[str, Any]:
        text = json.dumps({"skill": skill, **question})
        return run(self.answers.answer, self.caller, Question.parse(decode(text)), len(text))

    def search(self, text: str, /, **filters: Any) -> list[dict[str, Any]]:
        reads.note_read(self.home, self.caller.agent)
        page = search(self.home, self.caller.agent, UnitSearch(q=text, **filters).query())
        return [json.loads(entry.json) for entry in page.entries]

    def contribute(self, record: dict[str, Any], /, skill: str | None) -> dict[str, Any]:
        unit = unit_of(decode(json.dumps(record)))
        return summary_of(run(self.contributions.add_one, self.caller, unit, skill))


class McpEndpoint:
    """Loads the SDK at the first call, since most nodes never get one."""

    def __init__(self, home: Home, contributions: Contributions, answers: Answers) -> None:
        self._parts = home, contributions, answers
        self._serving: asyncio.Task[None] | None = None
        self._handler: asyncio.Future[ASGIApp] = asyncio.Future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        clean = await read_json(Request(scope, receive), json.dumps, _ENVELOPE_DEPTH)
        unread: list[Message] = [{"type": "http.request", "body": clean.encode()}]

        async def receive_clean() -> Message:
            return unread.pop() if unread else await receive()

        if self._serving is None:
            self._serving = asyncio.create_task(self._serve())
        handler = await asyncio.shield(self._handler)
        await handler(scope, receive_clean, send)

    async def _serve(self) -> None:
        try:
            await asyncio.to_thread(import_module, "kp_node.api.mcp_tools")
            from mcp.server.transport_security import TransportSecuritySettings

            from kp_node.api.mcp_tools import new_server

            server = new_server(lambda context: self._node(context.request_context.request))
            server.streamable_http_app(
                stateless_http=True,
                json_response=True,
                # The guard has checked the size, the host and the origin.
                max_request_body_size=MAX_BYTES_AT_ONCE,
                transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            )
        except Exception as error:
            self._handler.set_exception(error)
            return
        async with server.session_manager.run():
            self._handler.set_result(server.session_manager.handle_request)
            await asyncio.Future()

    def _node(self, request: Any) -> _OwnNode:
        return _OwnNode(*self._parts, caller_of(request))
