"""The adapter for an agent that calls the OpenAI or Anthropic client itself."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any, Unpack, cast

from kp_node.client import finding
from kp_node.client.adapter import Adapter, ModelCall, Options, Request, Tokens
from kp_node.client.messages import Message, copy_of
from kp_node.client.steps import log
from kp_node.client.tools import Function

_SEARCHES = 2  # the second shows every tool


def with_tool_advice(create: Function, skill: str, **options: Unpack[Options]) -> Function:
    """Wrap `chat.completions.create`, `responses.create` or Anthropic's `messages.create`, plain or async.

    The agent's loop never sees `find_more_tools`: the model is asked again, with more tools.
    """
    adapter = Adapter(skill, **options)

    def call(**arguments: Any) -> Any:
        if (request := _request_of(arguments)) is None:
            return create(**arguments)
        with adapter.prepare(request) as model_call:
            for attempt in range(_SEARCHES + 1):
                response = create(**_trimmed(arguments, model_call, attempt))
                if _is_final(model_call, response, attempt):
                    break
        return response

    async def call_async(**arguments: Any) -> Any:
        if (request := _request_of(arguments)) is None:
            return await create(**arguments)
        with await asyncio.to_thread(adapter.prepare, request) as model_call:
            for attempt in range(_SEARCHES + 1):
                response = await create(**_trimmed(arguments, model_call, attempt))
                if _is_final(model_call, response, attempt):
                    break
        return response

    # The clients put a plain decorator around their coroutines.
    is_async = any(map(inspect.iscoroutinefunction, (create, inspect.unwrap(create))))
    wrapper: Callable[..., Any] = call_async if is_async else call
    return cast(Function, wraps(create)(wrapper))


def _request_of(arguments: dict[str, Any]) -> Request | None:
    if arguments.get("stream"):
        _warn_of_streaming()
        return None
    key = "messages" if "messages" in arguments else "input"
    history = arguments.get(key) or []
    if isinstance(history, str):
        history = [{"role": "user", "content": history}]
    else:
        history = list(history)
        arguments.update({key: history} if history else {})  # it may have been a generator
    if arguments.get("tools"):
        arguments["tools"] = list(arguments["tools"])
    named = arguments.get("conversation") or None
    return Request(
        history,
        {
            each["name"]: each.get("description") or ""
            for each in map(_function_of, arguments.get("tools") or ())
            if each
        },
        tool_choice=arguments.get("tool_choice"),
        conversation_id=named.get("id") if isinstance(named, Mapping) else named,
        previous_response_id=arguments.get("previous_response_id") or None,
    )


def _function_of(tool: Any) -> Mapping[str, Any] | None:
    """The definition of a tool that may be hidden: not the provider's own, nor one that it searches."""
    if not isinstance(tool, Mapping) or tool.get("defer_loading"):
        return None
    if "input_schema" in tool or tool.get("type") == "function":
        return cast(Mapping[str, Any], tool.get("function", tool))
    return None


def _trimmed(arguments: dict[str, Any], call: ModelCall, attempt: int) -> dict[str, Any]:
    tools: list[Any] = arguments.get("tools") or []
    own = {found["name"]: tool for tool in tools if (found := _function_of(tool))}
    if finding.FIND_TOOLS not in call.shown or attempt == _SEARCHES or not own:
        return arguments
    definition = {"name": finding.FIND_TOOLS, "description": finding.DESCRIPTION}
    if "input_schema" in (example := next(iter(own.values()))):
        own[finding.FIND_TOOLS] = definition | {"input_schema": finding.PARAMETERS}
    else:
        function = definition | {"parameters": finding.PARAMETERS, "strict": True}
        own[finding.FIND_TOOLS] = {"type": "function"} | (
            {"function": function} if "function" in example else function
        )
    shown = [tool for tool in tools if not _function_of(tool)] + [own[name] for name in call.shown]
    # Anthropic caches the tools up to the one that is marked, which is usually the last.
    if mark := tools[-1].get("cache_control"):
        shown = [{key: value for key, value in tool.items() if key != "cache_control"} for tool in shown]
        shown[-1]["cache_control"] = mark
    return arguments | {"tools": shown}


def _is_final(call: ModelCall, response: Any, attempt: int) -> bool:
    """Record the response, unless it searches for tools and so is to be asked again."""
    fields = copy_of(response)
    if not isinstance(fields, dict):
        return True
    replies, tokens = _replies_of(fields), _tokens_of(fields.get("usage") or {})
    if attempt < _SEARCHES and finding.searches_of(replies):
        call.searched(replies, tokens)
        return False
    call.replied(replies, tokens, fields.get("id"))
    return True


def _replies_of(response: dict[str, Any]) -> list[Message]:
    if "choices" in response:
        return [choice["message"] for choice in response["choices"][:1]]
    if "output" in response:
        return list(response["output"])
    return [{"role": "assistant", "content": response.get("content")}]


def _tokens_of(usage: dict[str, Any]) -> Tokens:
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    # Anthropic counts what it reads from its cache, or writes to it, apart from the rest of the input.
    read, written = (usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
    return Tokens(
        (usage.get("prompt_tokens") or usage.get("input_tokens") or 0) + read + written,
        usage.get("completion_tokens") or usage.get("output_tokens"),
        details.get("cached_tokens") or read,
    )


@cache
def _warn_of_streaming() -> None:
    log.warning("a call with stream=True is shown every tool, and is not captured")
