"""Runs the queued cycles and publishes their models. It blocks, so the daemon gives it a thread."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from kp_coordinator.base.home import Home
from kp_coordinator.daemon.metrics import Metrics
from kp_coordinator.membership import members
from kp_coordinator.training import cycle_queue, drafts, models
from kp_coordinator.training.cycle import Cycle, CycleError
from kp_coordinator.training.cycle_queue import Report, Request
from kp_coordinator.training.optimiser import Optimiser
from kp_coordinator.transport.flower.grid import open_run
from kp_coordinator.transport.flower.link import Link
from kp_coordinator.transport.flower.strategy import MaskedSum
from kp_proto.advisor import Shape
from kp_proto.errors import KPError
from kp_runtime.sqlite import sqlite3

_RECONNECT_SECONDS = 10  # twice the longest pause between a node's attempts to connect
_PROGRESS_SECONDS = 0.5

_log = logging.getLogger(__name__)


@dataclass
class _Attempt:
    request: Request
    cycle: Cycle | None = None
    error: str | None = None
    offer_seconds: float = 0
    training_seconds: float = 0


class Trainer:
    def __init__(self, home: Home, link: Link, metrics: Metrics) -> None:
        self._database, self._settings, self._link = home.database, home.settings, link
        self._home, self._metrics = home, metrics
        self._all_back_by = time.monotonic() + _RECONNECT_SECONDS
        self._unrecorded: _Attempt | None = None

    def run_next(self) -> None:
        """If a cycle's result cannot be stored, the next call stores it: no cycle is ever run twice."""
        if not self._unrecorded and (request := cycle_queue.claim(self._database)):
            attempt = self._unrecorded = _Attempt(request)
            try:
                self._run(attempt)
            except KPError as error:
                attempt.error = str(error)
            except Exception:  # one cycle's fault must not leave `train` waiting
                _log.exception("%s: the cycle broke down", request.model)
                attempt.error = "the cycle broke down: the coordinator's log says why"
        if self._unrecorded:
            self._record(self._unrecorded)
            self._unrecorded = None

    def _run(self, attempt: _Attempt) -> None:
        request = attempt.request
        shape = Shape(tuple(models.find(self._database, request.model).tools), self._settings.encoder)
        rounds = request.rounds or self._settings.rounds
        optimiser = Optimiser(
            shape.layout(), drafts.starting_weights(self._database, request.model, shape), rounds
        )
        cycle = attempt.cycle = Cycle(request.model, shape, optimiser, rounds)
        self._await_members(request)
        with open_run(self._link) as grid:
            strategy = MaskedSum(
                cycle,
                self._link,
                self._home,
                self._round_teller(request, cycle),
                partial(self._tell, request),
            )
            self._tell(request, f"offering {rounds} rounds to {len(self._link.online())} nodes")
            offered = time.monotonic()
            strategy.offer(grid)
            started = time.monotonic()
            attempt.offer_seconds = started - offered
            try:
                strategy.train(grid)
            finally:
                attempt.training_seconds = time.monotonic() - started
        if cycle.rounds == cycle.void_rounds:
            raise CycleError(f"every round was void ({cycle.absences() or 'no sum was possible'})")

    def _record(self, attempt: _Attempt) -> None:
        request, cycle, error, report = attempt.request, attempt.cycle, attempt.error, None
        with self._database.transaction():
            before = models.find(self._database, request.model).version
            if cycle and (
                record := drafts.publish(
                    self._database, request.id, cycle.draft(), learned=cycle.had_usable_data
                )
            ):
                report = Report(
                    model=request.model,
                    version=record.version,
                    note=record.note if record.version != before else "",
                    rounds=cycle.rounds,
                    void_rounds=cycle.void_rounds,
                    impossible_rounds=cycle.impossible_rounds,
                    members=cycle.members,
                    dropped=cycle.dropped,
                    refused=cycle.refused,
                    seconds_per_round=attempt.training_seconds / cycle.rounds,
                    offer_seconds=attempt.offer_seconds,
                    usable_data=cycle.had_usable_data,
                    published=record.version != before,
                )
                if error and report.published:
                    done = f"{cycle.rounds} of {cycle.plan.rounds} rounds"
                    error += f"; published version {report.version} after {done}"
            elif cycle and cycle.used_rounds and error:
                done = f"{cycle.rounds} of {cycle.plan.rounds} rounds"
                error += f"; {done} are too few to publish, so the next cycle goes on from them"
            if cycle:
                cycle_queue.note_attendance(self._database, request.id, cycle.attendance())
            cycle_queue.finish(self._database, request.id, report, error)
        self._metrics.count_cycle(cycle, failed=error is not None)
        if cycle and cycle.left_out:
            _log.info("%s: trained without %s", request.model, cycle.absences())
        if cycle and cycle.impossible_rounds:
            _log.warning("%s: dropped %d rounds with impossible sums", request.model, cycle.impossible_rounds)
        if error:
            _log.warning("%s: %s", request.model, error)
        elif report and not report.usable_data:
            _log.warning("%s: the cycle had no usable data, so the model learned nothing", request.model)
        elif report:
            _log.info("%s: published version %d", request.model, report.version)

    def _await_members(self, request: Request) -> None:
        """Just after a start, a member that is not connected is probably about to be."""
        expected = members.active(self._database)
        if (left := self._all_back_by - time.monotonic()) > 0 and not self._link.has(expected):
            self._tell(request, f"waiting up to {left:.0f} s for members to connect")
            self._link.wait(lambda: self._link.has(expected), left)

    def _round_teller(self, request: Request, cycle: Cycle) -> Callable[[], None]:
        """Each line and draft is a durable write, so quick rounds are not all told."""
        due = 0.0

        def tell() -> None:
            nonlocal due
            if time.monotonic() >= due or cycle.rounds == cycle.plan.rounds:
                without = f", without {cycle.absences()}" if cycle.left_out else ""
                line = f"round {cycle.rounds} of {cycle.plan.rounds}, {len(cycle.cohort)} nodes{without}"
                self._save_progress(request, line, cycle.draft())
                due = time.monotonic() + _PROGRESS_SECONDS

        return tell

    def _tell(self, request: Request, line: str) -> None:
        _log.info("%s: %s", request.model, line)
        self._save_progress(request, line)

    def _save_progress(self, request: Request, line: str, draft: drafts.Draft | None = None) -> None:
        try:
            with self._database.transaction():
                cycle_queue.note_progress(self._database, request.id, line)
                if draft:
                    drafts.save(self._database, request.id, draft)
        except sqlite3.OperationalError as error:  # a full disk is no reason to waste the rounds so far
            _log.warning("%s: cannot save the cycle's progress: %s", request.model, error)
