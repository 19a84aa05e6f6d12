"""The long-running node: a few tasks, each on its own thread, that pick themselves up after any failure."""

import logging
import random
import signal
import threading
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta

from kp_node.boundary import ledger
from kp_node.boundary.flower.fleet import Fleet
from kp_node.boundary.rpc import Coordinator
from kp_node.boundary.sync import sync
from kp_node.home import Home
from kp_node.store import membership
from kp_node.store.membership import Membership
from kp_proto.errors import KPError
from kp_runtime.files import daemon_lock

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 5.0
_HOUSEKEEPING_SECONDS = 3600
_GOODBYE_SECONDS = 2

Task = Callable[[Callable[[], None]], None]
"""Works until the daemon stops or something fails, calling its argument whenever it has made progress."""


class Daemon:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._stop = threading.Event()
        self._fleet: Fleet | None = None

    def run(self) -> None:
        """Run until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stop.set())
        with daemon_lock(self._home.path):
            self._home.skills()  # a broken node.toml stops the start
            log.info("started with fingerprint %s", self._home.keys.fingerprint)
            tasks = {"rounds": self._answer_rounds, "sync": self._sync, "housekeeping": self._keep_house}
            for name, task in tasks.items():
                # Everything that a task has acknowledged is committed, so none needs to be waited for.
                threading.Thread(target=self._supervise, args=(name, task), name=name, daemon=True).start()
            self._stop.wait()
            if self._fleet is not None:
                goodbye = threading.Thread(target=self._fleet.leave, daemon=True)
                goodbye.start()
                goodbye.join(_GOODBYE_SECONDS)
            log.info("stopped")

    def _supervise(self, name: str, task: Task) -> None:
        delay, last_failure = _FIRST_RETRY_SECONDS, ""

        def made_progress() -> None:
            nonlocal delay, last_failure
            delay, last_failure = _FIRST_RETRY_SECONDS, ""

        while not self._stop.is_set():
            try:
                task(made_progress)
            except Exception as error:
                if str(error) != last_failure and not self._stop.is_set():
                    log.warning("%s: %s", name, error, exc_info=not isinstance(error, KPError))
                last_failure = str(error)
                self._stop.wait(random.uniform(delay / 2, delay))
                delay = min(2 * delay, _LAST_RETRY_SECONDS)

    def _answer_rounds(self, made_progress: Callable[[], None]) -> None:
        if joined := self._membership():
            self._fleet = Fleet(self._home, joined)
            with closing(self._fleet):
                self._fleet.serve(self._stop, made_progress)

    def _sync(self, made_progress: Callable[[], None]) -> None:
        if joined := self._membership():
            with Coordinator(self._home, joined) as coordinator:
                revision = 0
                while not self._stop.wait(0.1):  # so that a coordinator that never waits cannot spin us
                    revision = sync(self._home, coordinator, revision)
                    made_progress()

    def _keep_house(self, made_progress: Callable[[], None]) -> None:
        kept_for = timedelta(days=self._home.config.ledger.keep_bytes_days)
        ledger.drop_bytes_before(self._home.db, datetime.now(UTC) - kept_for)
        made_progress()
        self._stop.wait(_HOUSEKEEPING_SECONDS)

    def _membership(self) -> Membership | None:
        """The federation, or None after a short wait: `join` may be run while the daemon is."""
        joined = membership.read(self._home.db)
        if joined is None:
            self._stop.wait(1)
        return joined
