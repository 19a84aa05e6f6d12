"""Runs the queued cycles and publishes their models. It blocks, so the daemon gives it a thread."""

import logging
import time
from collections.abc import Callable

from kp_coordinator import cycle_queue, members, models
from kp_coordinator.cycle import Cycle, CycleError
from kp_coordinator.cycle_queue import Report, Request
from kp_coordinator.flower.grid import open_run
from kp_coordinator.flower.link import Link
from kp_coordinator.flower.strategy import MaskedSum
from kp_coordinator.home import Home
from kp_coordinator.optimiser import Optimiser
from kp_proto.advisor import Shape
from kp_proto.errors import KPError

_RECONNECT_SECONDS = 10  # twice the longest pause between a node's attempts to connect
_PROGRESS_SECONDS = 0.5

_log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, home: Home, link: Link) -> None:
        self._database, self._settings, self._link = home.database, home.settings, link
        self._all_back_by = time.monotonic() + _RECONNECT_SECONDS

    def run_next(self) -> None:
        if not (request := cycle_queue.claim(self._database)):
            return
        try:
            self._run(request)
        except KPError as error:
            self._finish(request, None, str(error))
        except Exception:  # one cycle's fault must not stop the daemon, or leave `train` waiting
            _log.exception("%s: the cycle broke down", request.model)
            self._finish(request, None, "the cycle broke down: the coordinator's log says why")

    def _run(self, request: Request) -> None:
        shape = Shape(tuple(models.find(self._database, request.model).tools), self._settings.encoder)
        rounds = request.rounds or self._settings.rounds
        cycle = Cycle(request.model, shape, self._optimiser(request.model, shape, rounds), rounds)
        self._await_members(request)
        error = None
        with open_run(self._link) as grid:
            strategy = MaskedSum(cycle, self._link, self._round_teller(request, cycle))
            self._tell(request, f"offering {rounds} rounds to {len(self._link.online())} nodes")
            offered = time.monotonic()
            strategy.offer(grid, members.active(self._database), self._settings.offer_timeout_seconds)
            started = time.monotonic()
            try:
                strategy.train(grid, self._settings.round_timeout_seconds)
            except CycleError as stop:
                error = str(stop)
            ended = time.monotonic()
        if (weights := cycle.weights()) is None:
            raise CycleError(error or f"every round was void ({cycle.absences()})")
        # The nodes have paid for every finished round, so even a cycle that stopped early is published.
        with self._database.transaction():
            report = Report(
                model=request.model,
                version=models.publish(self._database, request.model, shape, weights),
                rounds=cycle.rounds,
                void_rounds=cycle.void_rounds,
                members=cycle.members,
                dropped=cycle.dropped,
                refused=cycle.refused,
                seconds_per_round=(ended - started) / cycle.rounds,
                offer_seconds=started - offered,
            )
            if error:
                error += f"; published version {report.version} after {cycle.rounds} of {rounds} rounds"
            self._finish(request, report, error)

    def _optimiser(self, name: str, shape: Shape, rounds: int) -> Optimiser:
        if not (last := models.latest(self._database, name)):
            return Optimiser(shape, None, rounds)
        old = Shape(tuple(last.tools), last.encoder)
        return Optimiser(shape, shape.carry_over(old, old.decode(last.weights)), rounds)

    def _await_members(self, request: Request) -> None:
        """Just after a start, a member that is not connected is probably about to be."""
        expected = set(members.active(self._database))

        def all_here() -> bool:
            return expected <= set(self._link.online().values())

        if (left := self._all_back_by - time.monotonic()) > 0 and not all_here():
            self._tell(request, f"waiting up to {left:.0f} s for members to connect")
            self._link.wait(all_here, left)

    def _round_teller(self, request: Request, cycle: Cycle) -> Callable[[], None]:
        """Each line is a durable write, so quick rounds are not all told."""
        due = 0.0

        def tell() -> None:
            nonlocal due
            if time.monotonic() >= due or cycle.rounds == cycle.plan.rounds:
                due = time.monotonic() + _PROGRESS_SECONDS
                without = f", without {cycle.absences()}" if cycle.left_out else ""
                line = f"round {cycle.rounds} of {cycle.plan.rounds}, {len(cycle.cohort)} nodes{without}"
                cycle_queue.note_progress(self._database, request.id, line)

        return tell

    def _tell(self, request: Request, line: str) -> None:
        _log.info("%s: %s", request.model, line)
        cycle_queue.note_progress(self._database, request.id, line)

    def _finish(self, request: Request, report: Report | None, error: str | None) -> None:
        _log.info("%s: %s", request.model, error or f"published version {report and report.version}")
        cycle_queue.finish(self._database, request.id, report, error)
