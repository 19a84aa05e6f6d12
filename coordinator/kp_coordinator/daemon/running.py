"""Becoming a home's daemon, for good (`run`) or for one `train`, and the changes that must not cross it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from kp_coordinator.base.home import Home
from kp_coordinator.training import cycle_queue, drafts, models
from kp_coordinator.training.cycle_queue import Outcome
from kp_proto.errors import ValidationError
from kp_runtime.files import daemon_is_running, daemon_lock


@contextmanager
def _in_charge(home: Home) -> Iterator[None]:
    """Take the lock, and clear away what a killed daemon left. The slow import of Flower follows."""
    with daemon_lock(home.path):
        home.record_online(None)
        drafts.publish_orphans(home.database)
        cycle_queue.abandon_all(home.database)
        try:
            yield
        finally:
            cycle_queue.abandon_all(home.database)


def run(home: Home) -> None:
    with _in_charge(home):
        from kp_coordinator.daemon.serving import serve

        serve(home)


def roll_back(home: Home, name: str, version: int | None) -> models.ModelVersion:
    with home.database.transaction():
        if cycle_queue.is_busy(home.database, name) and daemon_is_running(home.path):
            raise ValidationError(f"a cycle of {name} would overwrite the rollback: wait until it has ended")
        return models.roll_back(home.database, name, version, home.settings.encoder)


def train(home: Home, name: str | None, rounds: int | None, tell: Callable[[str], None]) -> list[Outcome]:
    def follow(ids: list[int]) -> list[Outcome]:
        return [cycle_queue.follow(home, id_, tell) for id_ in ids]

    if daemon_is_running(home.path):
        ids = cycle_queue.submit(home.database, name, rounds)
        try:
            return follow(ids)
        except KeyboardInterrupt:
            cycle_queue.withdraw(home.database, ids)
            tell("a cycle that has started goes on in the daemon")
            raise
    with ThreadPoolExecutor(1) as follower, _in_charge(home):
        outcomes = follower.submit(follow, cycle_queue.submit(home.database, name, rounds))
        tell("no daemon is running, so this command serves until the training is done")
        from kp_coordinator.daemon.serving import serve

        serve(home, until_idle=True)
    return outcomes.result()
