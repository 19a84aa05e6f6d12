"""Time storing, searching and erasing as a node fills up.

    python benchmarks/store.py HOME SKILL.md LOGS.jsonl... [--traces 100000]

HOME is made if it is missing, and filled with copies of the chat logs under new ids, filed under the skill.
benchmarks/clone_traces.py fills one much sooner.
"""

import argparse
import itertools
import json
import resource
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import kp_runtime.telemetry  # noqa: F401
from kp_node.admin.status import node_status
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.home import Home, create_home, is_initialised
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.search import Query, search
from kp_node.skills.skill_files import install_files
from kp_node.store import unit_rows, units
from kp_proto.units import Unit

BATCH, STRETCH = 200, 20_000
QUERIES = {
    "empty": Query(),
    "filters": Query(min_quality=0.5, types=("ReasoningTrace",)),
    "common word": Query("the", "words"),
    "common words, both": Query("I want to"),
    "rare words": Query("party venue", "words"),
    "meaning": Query("reserve a table for dinner", "meaning"),
    "both, filters": Query("cancel my meeting", min_quality=0.4),
}


def report(name: str, **figures: float) -> None:
    print(json.dumps({"name": name} | {key: round(value, 2) for key, value in figures.items()}), flush=True)


def copies(files: list[Path]) -> Iterator[Unit]:
    lines = [line for file in files for line in file.read_bytes().splitlines()]
    for line in itertools.cycle(lines):
        yield unit_of(json.loads(line) | {"id": secrets.token_hex(8)})


def fill(home: Home, skill: str, source: Iterator[Unit], traces: int) -> None:
    stored = sum(row["units"] for row in units.count_by_level(home.db))
    while (count := min(STRETCH, traces - stored) // BATCH * BATCH) > 0:
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(count // BATCH):
            arrivals.add(home, list(itertools.islice(source, BATCH)), skill)
        stored += count
        report(
            f"stored {stored}",
            per_second=count / (time.perf_counter() - wall),
            per_cpu_second=count / (time.process_time() - cpu),
        )


def measure(name: str, call: Callable[[], object], times: int) -> None:
    call()
    walls, cpus = [], []
    for _ in range(times):
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
    p95 = int(0.95 * (times - 1) + 0.5)
    report(
        name,
        median_ms=sorted(walls)[times // 2],
        p95_ms=sorted(walls)[p95],
        p95_cpu_ms=sorted(cpus)[p95],
        mean_cpu_ms=sum(cpus) / times,
    )


def forget_beside_a_writer(home: Home, source: Iterator[Unit], name: str, *arguments: str) -> None:
    """Run the command while an agent stores a trace every 20 ms, and report the agent's longest wait."""
    command = [Path(sys.executable).with_name("kp-node"), "--home", home.path, "forget", *arguments]
    start, waits, written = time.perf_counter(), [], []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as forgetting:
        while forgetting.poll() is None:
            unit, asked_at = next(source), time.perf_counter()
            arrivals.add(home, [unit], owner="kp:agent:writer")
            waits.append(time.perf_counter() - asked_at)
            written.append(unit.id)
            time.sleep(0.02)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    report(
        f"forget {name}",
        status=forgetting.returncode,
        seconds=time.perf_counter() - start,
        longest_wait=max(waits),
        written=len(written),
        lost=sum(unit_rows.find(home.db, id_) is None for id_ in written),
        peak_mb=usage.ru_maxrss / 1024,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("skill", type=Path)
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--traces", type=int, default=100_000)
    options = parser.parse_args()
    home = Home(options.home) if is_initialised(options.home) else create_home(options.home, locate_encoder())
    source = copies(options.logs)
    [skill], _ = install_files(home.db, home.config.privacy, [options.skill])
    fill(home, skill, source, options.traces)
    singles = list(itertools.islice(source, 301))
    ids = [unit.id for unit in singles]
    measure("add one", lambda: arrivals.add(home, [singles.pop()], owner="kp:agent:a"), 300)
    measure("home.skills", home.skills, 300)
    for name, query in QUERIES.items():
        measure(f"search: {name}", partial(search, home, "kp:agent:a", query), 30)
    measure("count_by_level", partial(units.count_by_level, home.db), 10)
    measure("status", partial(node_status, home), 3)
    forget_beside_a_writer(home, source, "one", ids[0])
    forget_beside_a_writer(home, source, "an agent's 301", "--agent", "a")
    report("memory", peak_mb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


if __name__ == "__main__":
    main()
