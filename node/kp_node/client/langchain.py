"""The adapter for LangChain: `create_agent(model, tools, middleware=[ToolAdviceMiddleware("support")])`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.config import get_config

from kp_node.client import finding
from kp_node.client.adapter import Adapter, ModelCall, Options, Request, Tokens
from kp_node.client.messages import Message, chat_reply


class ToolAdviceMiddleware(AgentMiddleware[Any, Any]):
    """Shows the model only the tools that it is likely to need, and captures each run."""

    def __init__(self, skill: str, **options: Unpack[Options]) -> None:
        self._adapter = Adapter(skill, **options)
        self.tools = [
            StructuredTool(
                name=finding.FIND_TOOLS,
                description=finding.DESCRIPTION,
                args_schema=finding.PARAMETERS,
                func=finding.find_more_tools,
            )
        ]

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        with self._adapter.prepare(_request_of(request)) as call:
            return _recorded(call, handler(_trimmed(request, call)))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        with await asyncio.to_thread(self._adapter.prepare, _request_of(request)) as call:
            return _recorded(call, await handler(_trimmed(request, call)))


def _own_tools(request: ModelRequest) -> dict[str, BaseTool]:
    """A provider's own tools are dictionaries, and stay as they are."""
    return {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}


def _request_of(request: ModelRequest) -> Request:
    settings = get_config().get("configurable", {})
    return Request(
        request.messages,
        {name: tool.description for name, tool in _own_tools(request).items() if name != finding.FIND_TOOLS},
        _messages_of,
        request.tool_choice,
        settings.get("thread_id"),
        settings.get("subject_id"),
        answer_tools=_answer_tools(request.response_format),
    )


def _answer_tools(response_format: Any) -> list[str]:
    if response_format is None:
        return []
    specifications = (
        getattr(response_format, "schema_specs", None) or ToolStrategy(response_format.schema).schema_specs
    )
    return [specification.name for specification in specifications]


def _trimmed(request: ModelRequest, call: ModelCall) -> ModelRequest:
    own, others = _own_tools(request), [tool for tool in request.tools if not isinstance(tool, BaseTool)]
    return request.override(tools=others + [own[name] for name in call.shown if name in own])


def _recorded(call: ModelCall, response: ModelResponse) -> ModelResponse:
    for reply in response.result:
        if isinstance(reply, AIMessage):
            usage = reply.usage_metadata or {}
            cached = usage.get("input_token_details", {}).get("cache_read")
            call.replied(
                _messages_of(reply), Tokens(usage.get("input_tokens"), usage.get("output_tokens"), cached)
            )
    return response


def _messages_of(message: BaseMessage) -> list[Message]:
    if isinstance(message, AIMessage):
        return [chat_reply(str(message.text), ((c["id"], c["name"], c["args"]) for c in message.tool_calls))]
    if isinstance(message, ToolMessage):
        failure = {"is_error": True} if message.status == "error" else {}
        return [{"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content, **failure}]
    return [{"role": "user", "content": str(message.text)}] if isinstance(message, HumanMessage) else []
