"""A daemon's recurring tasks. One that fails is logged, counted and tried again, ever less often."""

import asyncio
import logging
import random
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.25

Progress = Callable[[], None]
Task = Callable[[Progress], None]
"""Works for a while, calling its argument whenever it has made progress. It is then called again."""


class Supervisor:
    """Runs blocking tasks on threads of their own, and coroutines on the caller's event loop."""

    def __init__(self, describe: Callable[[Exception], str], longest_retry_seconds: float) -> None:
        self.failing: dict[str, str] = {}
        """The tasks that have made no progress since they last failed, and why they did."""
        self._describe, self._longest_retry_seconds = describe, longest_retry_seconds
        self._failures: Counter[str] = Counter()
        self._delays: dict[str, float] = {}

    def start(self, tasks: Mapping[str, Task], stop: threading.Event) -> None:
        def repeat(name: str, task: Task) -> None:
            while not stop.is_set():
                try:
                    task(lambda: self._record_progress(name))
                except Exception as error:
                    if not stop.is_set():
                        stop.wait(self._record_failure(name, error))

        for name, task in tasks.items():
            self._failures[name] = 0
            # Everything that a task has acknowledged is committed, so none needs to be waited for.
            threading.Thread(target=repeat, args=(name, task), name=name, daemon=True).start()

    async def repeat(
        self, name: str, step: Callable[[], Awaitable[None]], seconds: float, stop: asyncio.Event
    ) -> None:
        """Run `step` until `stop` is set, with `seconds` between one success and the next attempt."""
        self._failures[name] = 0
        while not stop.is_set():
            try:
                await step()
            except Exception as error:
                pause = self._record_failure(name, error)
            else:
                self._record_progress(name)
                pause = seconds
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await stop.wait()

    def metrics(self, prefix: str) -> Iterator[Metric]:
        failing = GaugeMetricFamily(
            f"{prefix}_task_failing", "1 until a task that failed works again", labels=["task"]
        )
        failures = CounterMetricFamily(f"{prefix}_task_failures", "Failures since the start", labels=["task"])
        for name, count in list(self._failures.items()):
            failing.add_metric([name], name in self.failing)
            failures.add_metric([name], count)
        yield from (failing, failures)

    def _record_progress(self, name: str) -> None:
        self._delays.pop(name, None)
        if self.failing.pop(name, None) is not None:
            log.info("%s: working again", name)

    def _record_failure(self, name: str, error: Exception) -> float:
        """Returns the pause before the next attempt, with jitter so that nodes do not retry in step."""
        failure = self._describe(error)
        if failure != self.failing.get(name):
            log.warning("%s: %s", name, failure)
        self._failures[name] += 1
        self.failing[name] = failure
        delay = self._delays.get(name, _FIRST_RETRY_SECONDS)
        self._delays[name] = min(2 * delay, self._longest_retry_seconds)
        return random.uniform(delay / 2, delay)
