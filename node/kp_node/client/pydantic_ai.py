"""The adapter for Pydantic AI: `Agent(model, tools=…, capabilities=[ToolAdvice("support")])`."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import replace
from typing import Any, Unpack

from pydantic_ai import FunctionToolset, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import BaseToolReturnPart, ModelMessage, ModelResponse, UserPromptPart
from pydantic_ai.models import ModelRequestContext

from kp_node.client import finding
from kp_node.client.adapter import Adapter, ModelCall, Options, Request, Tokens
from kp_node.client.messages import Message, chat_reply


class ToolAdvice(AbstractCapability[Any]):
    """Shows the model only the tools that it is likely to need, and captures each run."""

    def __init__(self, skill: str, **options: Unpack[Options]) -> None:
        self._adapter = Adapter(skill, **options)
        self._last_calls: dict[str | None, ModelCall] = {}  # of each run in progress

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a client, so an agent's specification cannot name it."""

    def get_toolset(self) -> FunctionToolset[Any]:
        tool = Tool.from_schema(
            finding.find_more_tools, finding.FIND_TOOLS, finding.DESCRIPTION, finding.PARAMETERS
        )
        return FunctionToolset([tool], id="kp-node")

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[Any]]) -> Any:
        success = None
        try:
            return await handler()
        except Exception:
            success = False
            raise
        finally:
            if (call := self._last_calls.pop(ctx.run_id, None)) and call.conversation:
                call.conversation.finish_run(success)

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: Callable[[ModelRequestContext], Awaitable[ModelResponse]],
    ) -> ModelResponse:
        parameters = request_context.model_request_parameters
        deferred = [tool for tool in parameters.function_tools if tool.defer_loading]
        own = {tool.name: tool for tool in parameters.function_tools if not tool.defer_loading}
        request = Request(
            request_context.messages,
            {name: tool.description or "" for name, tool in own.items() if name != finding.FIND_TOOLS},
            _messages_of,
            (request_context.model_settings or {}).get("tool_choice"),
            ctx.conversation_id,
            ctx.user_id,
            answer_tools=[tool.name for tool in parameters.output_tools],
            ends_runs=False,
        )
        with await asyncio.to_thread(self._adapter.prepare, request) as call:
            self._last_calls[ctx.run_id] = call
            shown = [own[name] for name in call.shown if name in own]
            trimmed = copy(request_context)
            trimmed.model_request_parameters = replace(parameters, function_tools=deferred + shown)
            response = await handler(trimmed)
            usage = response.usage
            tokens = Tokens(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)
            call.replied(_messages_of(response), tokens)
        return response


def _messages_of(message: ModelMessage) -> list[Message]:
    if isinstance(message, ModelResponse):
        calls = ((call.tool_call_id, call.tool_name, call.args_as_json_str()) for call in message.tool_calls)
        return [chat_reply(message.text or "", calls)]
    converted: list[Message] = []
    for part in message.parts:
        if isinstance(part, UserPromptPart):
            pieces = [part.content] if isinstance(part.content, str) else part.content
            texts = (getattr(piece, "content", piece) for piece in pieces)
            converted.append(
                {"role": "user", "content": "\n".join(text for text in texts if type(text) is str)}
            )
        elif isinstance(part, BaseToolReturnPart):
            result = {"role": "tool", "tool_call_id": part.tool_call_id}
            failure = {"is_error": True} if part.outcome in ("failed", "retried") else {}
            converted.append(result | failure | {"content": part.model_response_str(wrap_if_error=False)})
    return converted
