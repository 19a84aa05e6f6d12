"""The operator's console: pages drawn on the server, with no script and nothing from outside."""

import asyncio
from functools import cache

from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from kp_node.home import Home


def console_app(home: Home) -> ASGIApp:
    """The console, loaded at its first visit, since a node seldom has one."""

    loading = asyncio.Lock()

    @cache
    def load() -> ASGIApp:
        from kp_node.console.app import Console

        return Console(home)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async with loading:
            console = await run_in_threadpool(load)
        await console(scope, receive, send)

    return app
