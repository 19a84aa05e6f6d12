"""What the daemon counts. Labels are fixed words and the operator's model names, never a member's text."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Metric

from kp_coordinator.training.cycle import Cycle
from kp_runtime.supervisor import Supervisor


class Metrics:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._registry = supervisor, CollectorRegistry()
        self._cycles = self._counter("cycles", "Cycles that ended, by outcome", "outcome")
        self._rounds = self._counter("rounds", "Rounds of the cycles that ended, by outcome", "outcome")
        self.members = self._gauge("members", "Members that are not revoked")
        self.online = self._gauge("members_online", "Members connected for training")
        self.training = self._gauge("training", "1 while a cycle is queued or running")
        self.pool = self._gauge("pool_entries", "Entries in the pool")
        self.version = self._gauge("model_version", "A model's current version", "model")
        self.published = self._gauge("model_published_timestamp_seconds", "When it was published", "model")
        self.next_cycle = self._gauge("next_cycle_timestamp_seconds", "The next scheduled cycle, or 0")
        self.expiry = self._gauge("certificate_expiry_timestamp_seconds", "End of the server's certificate")
        self.disk_free = self._gauge("disk_free_bytes", "Room left on the home's disk")
        for outcome in ("finished", "failed"):  # so that the first of each shows as a rise
            self._cycles.labels(outcome)
        for outcome in ("used", "incomplete", "impossible"):
            self._rounds.labels(outcome)

    def collect(self) -> Iterator[Metric]:
        yield from self._registry.collect()
        yield from self._supervisor.metrics("kp_coordinator")

    def count_cycle(self, cycle: Cycle | None, *, failed: bool) -> None:
        self._cycles.labels("failed" if failed else "finished").inc()
        if cycle:
            self._rounds.labels("used").inc(cycle.used_rounds)
            self._rounds.labels("incomplete").inc(cycle.void_rounds - cycle.impossible_rounds)
            self._rounds.labels("impossible").inc(cycle.impossible_rounds)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"kp_coordinator_{name}", meaning, labels, registry=self._registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"kp_coordinator_{name}", meaning, labels, registry=self._registry)
