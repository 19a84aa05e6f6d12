"""The daemon's tasks towards its coordinator."""

import logging
import threading
import time
from contextlib import closing
from datetime import UTC, datetime

from kp_node.boundary.credentials import renew_if_due
from kp_node.boundary.flower.fleet import Fleet
from kp_node.boundary.preparation import Preparations
from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.sharing.catching_up import catch_up
from kp_node.store import facts, membership
from kp_node.store.membership import Membership
from kp_proto.clock import timestamp
from kp_runtime import scheduler
from kp_runtime.supervisor import Progress

log = logging.getLogger(__name__)

_GOODBYE_SECONDS = 2
_LONGEST_REST_SECONDS = 5


class Federating:
    def __init__(self, home: Home, stop: threading.Event) -> None:
        self._home, self._stop = home, stop
        self._fleet: Fleet | None = None
        self._preparations = Preparations(home)

    def answer_rounds(self, made_progress: Progress) -> None:
        if joined := self._membership():
            self._fleet = Fleet(self._home, joined, self._preparations)
            with closing(self._fleet):
                self._fleet.serve(self._stop, made_progress)

    def prepare_features(self, made_progress: Progress) -> None:
        """A backlog is worked off at once. After that it rests as long as it worked, to leave agents room."""
        began_at = time.monotonic()
        if self._preparations.advance():
            self._stop.wait(min(max(1, time.monotonic() - began_at), _LONGEST_REST_SECONDS))
        made_progress()

    def stay_in_step(self, made_progress: Progress) -> None:
        if joined := self._membership():
            with Coordinator(self._home, joined) as coordinator:
                revision = 0
                # The pause is so that a coordinator that never waits cannot spin the node.
                while not self._stop.wait(0.1) and not renew_if_due(self._home, coordinator):
                    revision = catch_up(self._home, coordinator, revision)
                    made_progress()

    def release_on_schedule(self, made_progress: Progress) -> None:
        """A slot is noted only once it has been served, so a failed or missed one is made up for, once."""
        if not self._membership():
            return
        db, due = self._home.db, threading.Event()
        if facts.read(db, "last_slot") is None:
            facts.write(db, "last_slot", timestamp())
        last_slot = datetime.fromisoformat(facts.read(db, "last_slot"))
        schedule = self._home.config.sharing
        with scheduler.running(schedule, last_slot, due.set):
            # It starts again under a changed schedule, so that the date which operators are shown is true.
            while self._home.config.sharing == schedule and not self._stop.is_set():
                if due.wait(1):
                    due.clear()
                    self._serve_slot(datetime.now(UTC))
                    made_progress()

    def leave(self) -> None:
        if self._fleet is not None:
            goodbye = threading.Thread(target=self._fleet.leave, daemon=True)
            goodbye.start()
            goodbye.join(_GOODBYE_SECONDS)

    def _serve_slot(self, slot: datetime) -> None:
        if any(skill.policy.sends_patterns for skill in self._home.skills().installed.values()):
            from kp_node.sharing.publishing import publish  # most nodes never need its libraries

            result = publish(self._home, slot=slot)
            log.info("queued %d messages for the pool", len(result.posted))
            facts.write(self._home.db, "skipped_releases", result.skipped)
        facts.write(self._home.db, "last_slot", timestamp(slot))

    def _membership(self) -> Membership | None:
        """The federation, or None after a short wait: `join` may be run while the daemon is."""
        joined = membership.read(self._home.db)
        if joined is None:
            self._stop.wait(1)
        return joined
