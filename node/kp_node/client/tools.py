"""The decorator that records a function's calls as tool calls."""

import inspect
from collections.abc import Callable
from contextvars import copy_context
from functools import cache, partial, wraps
from typing import Any, TypeVar, cast, overload

from kp_node.client.run import CURRENT, OPEN_RUNS, Run
from kp_node.client.steps import log

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def tool(function: Function, /, *, name: str | None = None, run: Run | None = None) -> Function: ...
@overload
def tool(*, name: str | None = None, run: Run | None = None) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, name: str | None = None, run: Run | None = None) -> Any:
    """Record each call in the current run, or in `run` for a thread that does not inherit the current one.

    What a tool calls in turn is its own business and not the agent's choice, so it is not recorded.
    """
    if function is None:
        return partial(tool, name=name, run=run)
    label: str = name or getattr(function, "kp_tool_name", "") or getattr(function, "__name__", "tool")
    named = _naming(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        if (recorder := run or _current(label)) is None:
            return function(*args, **kwargs)
        with _Calling(recorder, label, named(args, kwargs)) as calling:
            calling.result = function(*args, **kwargs)
        return calling.result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if (recorder := run or _current(label)) is None:
            return await function(*args, **kwargs)
        with _Calling(recorder, label, named(args, kwargs)) as calling:
            calling.result = await function(*args, **kwargs)
        return calling.result

    wrapper = wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    cast(Any, wrapper).kp_tool_name = label
    return wrapper


def _current(name: str) -> Run | None:
    if (run := CURRENT.get()) is None and OPEN_RUNS and CURRENT not in copy_context():
        _warn_once(name)
    return run


@cache
def _warn_once(name: str) -> None:
    log.warning("%s ran beside a capture, unrecorded; on another thread, call tool(function, run=run)", name)


class _Calling:
    def __init__(self, run: Run, name: str, arguments: dict[str, Any]) -> None:
        self.result: Any = None
        self._run = run
        self._call = run.start_call(name, arguments)

    def __enter__(self) -> "_Calling":
        self._outer = CURRENT.get()
        CURRENT.set(None)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        CURRENT.set(self._outer)
        self._run.end_call(self._call, self.result if error is None else error)


def _naming(function: Callable[..., Any]) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    """Gives positional arguments their names. Unlike Signature.bind, it is quick and takes a wrong call."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [parameter.name for parameter in parameters if parameter.kind < parameter.VAR_POSITIONAL]
    first = 1 if names[:1] in (["self"], ["cls"]) else 0

    def named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        arguments = dict(zip(names[first:], args[first:], strict=False))
        if len(args) > len(names):
            arguments["args"] = args[len(names) :]
        return arguments | kwargs

    return named
