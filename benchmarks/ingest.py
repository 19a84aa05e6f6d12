"""Time `kp-node ingest`, whole process, for several installations in turn.

python benchmarks/ingest.py LOGS.jsonl.gz... [--against OTHER/bin/kp-node] [--repeats 3]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(program: Path, logs: list[Path]) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "--home", Path(folder, "node")]
        subprocess.run([*command, "init"], check=True, capture_output=True)
        wall, cpu = time.perf_counter(), cpu_seconds()
        done = subprocess.run([*command, "ingest", *logs, "--json"], check=True, capture_output=True)
        wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
        stored = json.loads(done.stdout)["stored"]
        size = sum(path.stat().st_size for path in Path(folder, "node").glob("node.*"))
    figures = {"per_second": stored / wall, "per_cpu_second": stored / cpu, "bytes_each": size / stored}
    return {"program": str(program), "stored": stored} | {
        name: round(value) for name, value in figures.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--against", type=Path, action="append", default=[])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for _ in range(options.repeats):
        for program in (*options.against, Path(sys.executable).with_name("kp-node")):
            print(json.dumps(measure(program, options.logs)), flush=True)


if __name__ == "__main__":
    main()
