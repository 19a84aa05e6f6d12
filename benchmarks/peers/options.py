"""What a run of the benchmark is asked to measure, and how it spreads untimed work over the cores."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.splits import Split

_Result = TypeVar("_Result")

_WORKERS = min(3, os.cpu_count() or 1)


@dataclass(frozen=True)
class Options:
    data: Path
    cache: Path
    work: Path
    """Holds the trained federations, which several parts use."""
    sets: list[str]
    seed: int
    epsilon: float
    members: int
    conversations: int
    crowd: int
    traces: int
    against: list[Path]

    def split(self, name: str, folder: Path) -> Split:
        return Split(self.data, name, folder / name, self.seed, self.members)


def in_scratch(job: Callable[[Path], _Result]) -> _Result:
    with tempfile.TemporaryDirectory(prefix="kp-bench-") as scratch:
        return job(Path(scratch))


def side_by_side(jobs: Iterable[Callable[[], _Result]]) -> list[_Result]:
    with ProcessPoolExecutor(_WORKERS, multiprocessing.get_context("spawn")) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]
