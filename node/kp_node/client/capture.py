"""Where a run begins and ends: around a block, a function, a coroutine or a generator."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from functools import wraps
from typing import Any, cast

from kp_node.client.connection import Connection
from kp_node.client.run import CURRENT, Run
from kp_node.client.steps import Labels
from kp_node.client.tools import Function


class Capture:
    """A decorator or a context manager. Values and exceptions pass through it untouched."""

    def __init__(
        self, connection: Connection, labels: Labels, conversation_id: str | None, subject_id: str | None
    ) -> None:
        self._settings = (connection, labels, conversation_id, subject_id)

    def __enter__(self) -> Run:
        self._block = _Within(Run(*self._settings))
        return self._block.__enter__()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._block.__exit__(_, error, __)

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.__exit__(_, error, __)

    def __call__(self, function: Function) -> Function:
        """Make each call a run, with the first text argument as its request and the result as its answer."""

        def call(*args: Any, **kwargs: Any) -> Any:
            with _Within(self._start(args, kwargs)) as run:
                run.thought(answer := function(*args, **kwargs))
            return answer

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with _Within(self._start(args, kwargs)) as run:
                run.thought(answer := await function(*args, **kwargs))
            return answer

        # Between two items the consumer's code runs, and its calls are no part of this run.
        def stream(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            items, run = function(*args, **kwargs), self._start(args, kwargs)
            resume, value = items.send, None
            while True:
                try:
                    with _Within(run, last=False):
                        item = resume(value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = items.send, (yield item)
                except BaseException as thrown:
                    resume, value = items.throw, thrown

        async def stream_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            items, run = function(*args, **kwargs), self._start(args, kwargs)
            resume, value = items.asend, None
            while True:
                try:
                    with _Within(run, last=False):
                        item = await resume(value)
                except StopAsyncIteration:
                    return
                try:
                    resume, value = items.asend, (yield item)
                except BaseException as thrown:
                    resume, value = items.athrow, thrown

        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = call_async
        elif inspect.isgeneratorfunction(function):
            wrapper = stream
        elif inspect.isasyncgenfunction(function):
            wrapper = stream_async
        return cast(Function, wraps(function)(wrapper))

    def _start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Run:
        run = Run(*self._settings)
        run.assume_request(next((value for value in (*args, *kwargs.values()) if type(value) is str), ""))
        return run


class _Within:
    """Makes a run the current one. The run ends with its last block, or with any block that raises."""

    def __init__(self, run: Run, *, last: bool = True) -> None:
        self._run = run
        self._last = last

    def __enter__(self) -> Run:
        self._outer = CURRENT.get()
        CURRENT.set(self._run)
        return self._run

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # A block in an abandoned generator ends wherever it is collected, perhaps inside another run.
        if CURRENT.get() is self._run:
            CURRENT.set(self._outer)
        if self._last or error is not None:
            exhausted = not self._last and isinstance(error, StopIteration | StopAsyncIteration)
            self._run.finish(None if exhausted else error)
