"""The operations port: `/metrics` for Prometheus and `/ready` for a supervisor. Members never see it."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing
from datetime import datetime

from prometheus_client import Metric

from kp_coordinator.base.home import Home
from kp_coordinator.daemon.metrics import Metrics
from kp_coordinator.membership import members
from kp_coordinator.pool import catalogue
from kp_coordinator.training import cycle_queue, models, timetable
from kp_runtime.operations import serving


def operations_port(
    home: Home, metrics: Metrics, problems: Callable[[], list[str]]
) -> AbstractContextManager[int]:
    def collect() -> Iterable[Metric]:
        with closing(home.database):  # each scrape has a thread, and so a connection, of its own
            _measure(home, metrics)
        return metrics.collect()

    address, port = home.settings.ports["operations_port"]
    return serving(str(address), port, collect, problems)


def _measure(home: Home, metrics: Metrics) -> None:
    database = home.database
    metrics.members.set(len(members.active(database)))
    metrics.training.set(cycle_queue.is_busy(database))
    metrics.pool.set(catalogue.size(database))
    metrics.next_cycle.set(_seconds(timetable.overview(database).next_cycle))
    metrics.disk_free.set(shutil.disk_usage(home.path).free)
    for model in models.listings(database):
        metrics.version.labels(model.name).set(model.version or 0)
        metrics.published.labels(model.name).set(_seconds(model.published_at))


def _seconds(moment: str | None) -> float:
    return datetime.fromisoformat(moment).timestamp() if moment else 0
