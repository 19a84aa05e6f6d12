"""The daemon's recurring tasks. One that fails is logged, counted and tried again, ever less often."""

import asyncio
import logging
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import suppress

from kp_coordinator.daemon.metrics import Metrics
from kp_proto.errors import KPError

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 30.0

_log = logging.getLogger(__name__)


class Background:
    def __init__(self, metrics: Metrics) -> None:
        self.failing: set[str] = set()
        self.stopping = asyncio.Event()
        self._failures = metrics.task_failures

    async def repeat(self, name: str, step: Callable[[], Awaitable[None]], seconds: float) -> None:
        failures, retry_seconds = self._failures.labels(name), _FIRST_RETRY_SECONDS
        while not self.stopping.is_set():
            try:
                await step()
            except Exception as error:
                unforeseen = not isinstance(error, KPError | OSError | sqlite3.OperationalError)
                _log.error("%s: %s; trying again in %g s", name, error, retry_seconds, exc_info=unforeseen)
                failures.inc()
                self.failing.add(name)
                pause, retry_seconds = retry_seconds, min(2 * retry_seconds, _LAST_RETRY_SECONDS)
            else:
                if name in self.failing:
                    _log.info("%s: working again", name)
                    self.failing.remove(name)
                pause, retry_seconds = seconds, _FIRST_RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self.stopping.wait()
