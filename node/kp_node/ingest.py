"""Loading files into the store. A bad record is reported, and costs no other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from kp_node.home import Home
from kp_node.intake.files import Placed, read_units
from kp_node.intake.records import Rejection
from kp_node.store import arrivals
from kp_node.store.arrivals import Result

_BATCH_UNITS = 200  # one transaction: short enough that a cycle or an agent never waits long for the lock


@dataclass
class Counts:
    stored: int = 0
    duplicates: int = 0
    rejected: int = 0


def ingest(
    home: Home, paths: Iterable[Path], skill: str | None, report: Callable[[Rejection], None]
) -> Counts:
    counts = Counts()
    batch: list[Placed] = []

    def reject(rejection: Rejection) -> None:
        counts.rejected += 1
        report(rejection)

    def commit() -> None:
        results = arrivals.add(home, [placed.unit for placed in batch], skill)
        counts.stored += results.count(Result.STORED)
        counts.duplicates += results.count(Result.DUPLICATE)
        for placed, result in zip(batch, results, strict=True):
            if result is Result.CONFLICT:
                reject(Rejection(placed.file, placed.line, "id", "a different unit is stored under this id"))
        batch.clear()

    for path in paths:
        record = None
        for record in read_units(path):
            if isinstance(record, Rejection):
                reject(record)
                continue
            batch.append(record)
            if len(batch) == _BATCH_UNITS:
                commit()
        if record is None:
            report(Rejection(str(path), 0, "", "the file holds no records"))
    commit()
    return counts
