"""What a run of the benchmark is asked to measure, and how it spreads untimed work over the cores."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")

_WORKERS = min(4, os.cpu_count() or 1)


@dataclass(frozen=True)
class Options:
    reference: Path
    sets: list[str]
    seeds: list[int]
    nodes: list[int]
    crowd: int
    traces: int


def in_scratch(job: Callable[[Path], _Result]) -> _Result:
    with tempfile.TemporaryDirectory(prefix="kp-bench-") as scratch:
        return job(Path(scratch))


def side_by_side(jobs: Iterable[Callable[[Path], _Result]]) -> list[_Result]:
    """Run each job in a worker process, with a scratch folder of its own."""
    with multiprocessing.get_context("spawn").Pool(_WORKERS) as pool:
        return pool.map(in_scratch, jobs, chunksize=1)
