"""The long-running node: its ports, and tasks on threads that pick themselves up after any failure."""

import logging
import random
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta

import uvloop
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from kp_node.api import ports, server
from kp_node.assembly import assemble_due
from kp_node.boundary import ledger
from kp_node.boundary.flower.fleet import Fleet
from kp_node.boundary.rpc import Coordinator
from kp_node.boundary.sync import sync
from kp_node.config import ApiSettings
from kp_node.failures import describe_failure
from kp_node.forgetting import apply_retention
from kp_node.home import Home
from kp_node.store import membership
from kp_node.store.membership import Membership
from kp_runtime.files import daemon_lock

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 5.0
_HOUSEKEEPING_SECONDS = 3600
_GOODBYE_SECONDS = 2
_SWITCH_SECONDS = 0.0002  # at the default 5 ms, a busy thread would add that much to each step of a request

Task = Callable[[Callable[[], None]], None]
"""Works until the daemon stops or something fails, calling its argument whenever it has made progress."""


class Daemon:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._stop = threading.Event()
        self._fleet: Fleet | None = None

    def run(self, settings: ApiSettings) -> None:
        """Run until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stop.set())
        with daemon_lock(self._home.path):
            ports.withdraw(self._home.path)
            self._home.skills()  # a broken node.toml stops the start
            threadpool_limits(self._home.config.federation.cpu_threads)
            sys.setswitchinterval(_SWITCH_SECONDS)
            log.info("started with fingerprint %s", self._home.keys.fingerprint)
            log.info("using the encoder %s", self._home.encoder.id)
            uvloop.run(server.serve(self._home, settings, self._stop, self._start_tasks))
            if self._fleet is not None:
                goodbye = threading.Thread(target=self._fleet.leave, daemon=True)
                goodbye.start()
                goodbye.join(_GOODBYE_SECONDS)
            log.info("stopped")

    def _start_tasks(self) -> None:
        tasks = {
            "rounds": self._answer_rounds,
            "sync": self._sync,
            "assembling": self._assemble,
            "retention": self._apply_retention,
            "housekeeping": self._keep_house,
        }
        for name, task in tasks.items():
            # Everything that a task has acknowledged is committed, so none needs to be waited for.
            threading.Thread(target=self._supervise, args=(name, task), name=name, daemon=True).start()

    def _supervise(self, name: str, task: Task) -> None:
        delay, last_failure = _FIRST_RETRY_SECONDS, ""

        def made_progress() -> None:
            nonlocal delay, last_failure
            delay, last_failure = _FIRST_RETRY_SECONDS, ""

        while not self._stop.is_set():
            try:
                task(made_progress)
            except Exception as error:
                failure = describe_failure(error)
                if failure != last_failure and not self._stop.is_set():
                    log.warning("%s: %s", name, failure)
                last_failure = failure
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

    def _assemble(self, made_progress: Callable[[], None]) -> None:
        pause = assemble_due(self._home)
        made_progress()
        self._stop.wait(pause)

    def _apply_retention(self, made_progress: Callable[[], None]) -> None:
        retention = self._home.config.retention
        if erased := apply_retention(self._home):
            log.info("retention erased %d units", erased)
        made_progress()
        # Each erasure costs a local model, so a long retention is applied hourly; a new one, at once.
        pause = min(_HOUSEKEEPING_SECONDS, timedelta(days=retention.days or 1).total_seconds() / 10)
        due = time.monotonic() + pause
        while not self._stop.wait(1) and time.monotonic() < due and self._home.config.retention == retention:
            pass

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
