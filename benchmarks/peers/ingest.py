"""`kp-node ingest` on a file of star's and workbench's runs: the whole command, with its start-up."""

import gzip
import json
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import datasets
from benchmarks.peers.options import Options, in_scratch
from benchmarks.splits import Json

_SETS = ("star", "workbench")
_REPEATS = 3


def measure(options: Options) -> Json:
    return in_scratch(partial(_measure, options))


def _measure(options: Options, scratch: Path) -> Json:
    log, programs = scratch / "runs.jsonl", [Path(sys.executable).with_name("kp-node"), *options.against]
    log.write_bytes(
        b"".join(gzip.decompress(datasets.runs_file(options.data, name).read_bytes()) for name in _SETS)
    )
    # Taking turns spreads any disturbance over all the programs.
    turns = [[in_scratch(partial(_load, program, log)) for program in programs] for _ in range(_REPEATS)]
    product, *others = (
        {key: median(load[key] for load in loads) for key in loads[0]} for loads in zip(*turns, strict=True)
    )
    return {"product": product, "others": others}


def _load(program: Path, log: Path, scratch: Path) -> Json:
    home = scratch / "node"
    run = partial(subprocess.run, check=True, stdout=subprocess.PIPE)
    run([program, "--home", home, "init"])
    wall, cpu = time.perf_counter(), _cpu_seconds()
    stored = json.loads(run([program, "--home", home, "ingest", log, "--json"]).stdout)["stored"]
    wall, cpu = time.perf_counter() - wall, _cpu_seconds() - cpu
    size = sum(path.stat().st_size for path in home.glob("node.*"))
    return {
        "runs": stored,
        "per_second": stored / wall,
        "per_cpu_second": stored / cpu,
        "bytes_each": size / stored,
    }


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
