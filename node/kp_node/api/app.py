"""Everything that the HTTP port serves."""

import asyncio
from collections.abc import Iterable
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

from kp_node.api import advice, agents, docs, knowledge, otlp_http, skills
from kp_node.api.bodies import Refusal
from kp_node.api.contributions import Contributions
from kp_node.api.entries import json_response
from kp_node.api.errors import WrongMethodError, error_response
from kp_node.api.guard import Guard
from kp_node.api.mcp_http import McpEndpoint
from kp_node.api.routing import Shortcut
from kp_node.home import Home
from kp_proto.errors import Issue, NotFoundError, ValidationError


def new_app(home: Home, host_names: Iterable[str], console: ASGIApp) -> ASGIApp:
    """Call it on the event loop that will serve it."""
    contributions, answers = Contributions(home), advice.Answers(home)
    app = FastAPI(
        title="kp-node",
        version=version("kp-node"),
        description="Every call but `/health` needs `Authorization: Bearer KEY`. MCP is served at `/mcp`.",
        openapi_url=None,
        responses={"4XX": {"model": Refusal, "description": "A refusal."}},
        separate_input_output_schemas=False,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _no_such_call, RequestValidationError: _bad_parameters},
    )
    advising, sending = advice.router(home, answers), knowledge.sending_router(contributions)
    app.add_middleware(Shortcut, [*advising.routes, *sending.routes])
    app.add_middleware(Guard, home, host_names, console)
    app.state.maintaining = asyncio.create_task(answers.maintain())

    @app.get("/health", openapi_extra={"security": []})
    async def health() -> Response:
        """Answers `{status, version}`."""
        return json_response(status="ok", version=app.version)

    for router in (
        advising,
        sending,
        otlp_http.router(home),
        knowledge.reading_router(home),
        skills.router(home),
        agents.router(home),
        docs.router(app),
    ):
        app.include_router(router)
    app.router.routes.append(Route("/mcp", McpEndpoint(home, contributions, answers), methods=["POST"]))
    return app


async def _no_such_call(_: Request, error: HTTPException) -> Response:
    wrong_method = error.status_code == 405
    refusal = WrongMethodError if wrong_method else NotFoundError
    response = error_response(refusal("the node has no such call: see /docs"))
    response.headers.update(error.headers or {})
    return response


async def _bad_parameters(_: Request, error: RequestValidationError) -> Response:
    issues = (Issue(".".join(map(str, found["loc"][1:])), found["msg"]) for found in error.errors())
    return error_response(ValidationError.of(*issues))
