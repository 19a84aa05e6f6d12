"""The adapter for the OpenAI Agents SDK: `agent = with_tool_advice(Agent(…), "support")`.

It stands between the runner and the model. The runner keeps every tool, so it can still run a hidden one
that the model calls by name.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import cached_property
from typing import Any, Unpack, cast

from agents import Agent, FunctionTool, Model, ModelProvider, MultiProvider, get_current_trace

from kp_node.client import finding
from kp_node.client.adapter import Adapter, ModelCall, Options, Request, Tokens


def with_tool_advice(
    agent: Agent[Any], skill: str, provider: ModelProvider | None = None, **options: Unpack[Options]
) -> Agent[Any]:
    """Change the agent so that its model is shown only the tools that it is likely to need, and return it.

    `provider` stands for `RunConfig.model_provider`, where the agent gives its model by name.
    """

    async def find(*_: object) -> str:
        return finding.find_more_tools()

    advised = _AdvisedModel(agent.model, provider, Adapter(skill, **options))
    agent.model = cast(Model, advised)
    agent.tools = [
        *agent.tools,
        FunctionTool(finding.FIND_TOOLS, finding.DESCRIPTION, dict(finding.PARAMETERS), find),
    ]
    return agent


@Model.register
class _AdvisedModel:
    """Not a subclass, whose inherited methods would hide those of the real model."""

    def __init__(self, model: Model | str | None, provider: ModelProvider | None, adapter: Adapter) -> None:
        self._given, self._provider, self._adapter = model, provider, adapter

    @cached_property
    def _model(self) -> Model:
        if isinstance(self._given, Model):
            return self._given
        return (self._provider or MultiProvider()).get_model(self._given)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_model":
            raise AttributeError(name)
        return getattr(self._model, name)

    async def get_response(
        self, system_instructions: Any, input: Any, model_settings: Any, tools: Any, *more: Any, **named: Any
    ) -> Any:
        with await self._prepare(input, model_settings, tools, named) as call:
            response = await self._model.get_response(
                system_instructions, input, model_settings, _trimmed(tools, call), *more, **named
            )
            call.replied(response.output, _tokens_of(response.usage), response.response_id)
        return response

    async def stream_response(
        self, system_instructions: Any, input: Any, model_settings: Any, tools: Any, *more: Any, **named: Any
    ) -> AsyncIterator[Any]:
        with await self._prepare(input, model_settings, tools, named) as call:
            events = self._model.stream_response(
                system_instructions, input, model_settings, _trimmed(tools, call), *more, **named
            )
            async with aclosing(events):
                async for event in events:
                    if event.type == "response.completed":
                        response = event.response
                        call.replied(response.output, _tokens_of(response.usage), response.id)
                    yield event

    async def _prepare(self, input: Any, settings: Any, tools: list[Any], named: dict[str, Any]) -> ModelCall:
        request = Request(
            [{"role": "user", "content": input}] if isinstance(input, str) else input,
            {name: tool.description for name, tool in _own(tools).items() if name != finding.FIND_TOOLS},
            tool_choice=settings.tool_choice,
            conversation_id=named.get("conversation_id") or getattr(get_current_trace(), "group_id", None),
            previous_response_id=named.get("previous_response_id"),
        )
        return await asyncio.to_thread(self._adapter.prepare, request)


def _may_hide(tool: object) -> bool:
    """Hosted tools, and those that the provider searches or groups itself, stay as they are."""
    return isinstance(tool, FunctionTool) and not tool.defer_loading and tool.qualified_name == tool.name


def _own(tools: list[Any]) -> dict[str, FunctionTool]:
    return {tool.name: tool for tool in tools if _may_hide(tool)}


def _trimmed(tools: list[Any], call: ModelCall) -> list[Any]:
    own = _own(tools)
    return [tool for tool in tools if not _may_hide(tool)] + [own[name] for name in call.shown if name in own]


def _tokens_of(usage: Any) -> Tokens | None:
    if usage is None:
        return None
    return Tokens(usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens)
