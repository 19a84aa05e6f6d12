"""Tasks on threads of their own, which pick themselves up after any failure."""

import logging
import random
import threading
from collections import Counter
from collections.abc import Callable, Mapping

from kp_node.base.failures import describe_failure

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 5.0

Progress = Callable[[], None]
Task = Callable[[Progress], None]
"""Works for a while, calling its argument whenever it has made progress. It is then called again."""


class Supervisor:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self.failures: Counter[str] = Counter()
        self.failing: dict[str, str] = {}
        """The tasks that have made no progress since they last failed, and why they did."""

    def start(self, tasks: Mapping[str, Task]) -> None:
        for name, task in tasks.items():
            self.failures[name] = 0
            # Everything that a task has acknowledged is committed, so none needs to be waited for.
            threading.Thread(target=self._repeat, args=(name, task), name=name, daemon=True).start()

    def _repeat(self, name: str, task: Task) -> None:
        delay = _FIRST_RETRY_SECONDS

        def made_progress() -> None:
            nonlocal delay
            delay = _FIRST_RETRY_SECONDS
            if self.failing.pop(name, None):
                log.info("%s: working again", name)

        while not self.stop.is_set():
            try:
                task(made_progress)
            except Exception as error:
                failure = describe_failure(error)
                if failure != self.failing.get(name) and not self.stop.is_set():
                    log.warning("%s: %s", name, failure)
                self.failures[name] += 1
                self.failing[name] = failure
                self.stop.wait(random.uniform(delay / 2, delay))
                delay = min(2 * delay, _LAST_RETRY_SECONDS)
