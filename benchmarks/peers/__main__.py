"""Measure the product beside its peers, merge the figures into the saved results, and print them as tables.

  shortlist  the shortlist's size and coverage, beside BM25 and MiniLM search; draws the README's picture
  accuracy   the next tool, alone and joined, beside Opacus with FedAvg; and members that do the same work
  latency    advice over HTTP, beside MiniLM search
  gradients  clipped gradients, beside Opacus in each of its modes
  rounds     seconds a round and memory, with real processes, beside stock Flower
  ingest     loading a file of runs

These run only when named:

  crowd      a cycle with 100 nodes
  large      one node with 100,000 traces: its rounds, and its patterns
  patterns   the share of held-out runs that published patterns open
  tables     print the saved results, and measure nothing

Sets that the data folder lacks are first built from their public sources.
"""

import argparse
import importlib
import json
import os
import platform
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks import datasets
from benchmarks.peers import picture, tables
from benchmarks.peers.options import Options
from benchmarks.splits import Json

_ROOT = Path(__file__).resolve().parents[2]
_DEFAULT_PARTS = ["shortlist", "accuracy", "latency", "gradients", "rounds", "ingest"]
_PARTS = [*_DEFAULT_PARTS, "crowd", "large", "patterns", "tables"]


def main() -> None:
    args = _arguments()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    failed = []
    with tempfile.TemporaryDirectory(prefix="kp-bench-") as scratch:
        args.work = args.work or Path(scratch)
        options = Options(*(getattr(args, field.name) for field in fields(Options)))
        for part in args.parts or _DEFAULT_PARTS:
            if part == "tables":
                print(tables.markdown(_saved(args.results)))
                continue
            datasets.build_missing(options.data, [*datasets.SOURCES, *options.sets])
            try:
                result = {part: _measure(part, options)}
                args.results.write_text(json.dumps(_saved(args.results) | result, indent=2) + "\n")
                print(tables.markdown(result), end="\n\n", flush=True)
                if part == "shortlist" and "services" in options.sets:
                    picture.draw(result[part]["sets"]["services"], args.picture)
            except Exception:  # one part's fault must not cost the others their run
                traceback.print_exc()
                failed.append(part)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.peers", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART")
    add(
        "--data", type=_path, default=datasets.FOLDER, help="holds runs/ and tools/; BENCH_DATA or build/data"
    )
    add("--cache", type=_path, default=_ROOT / "build/embeddings", help="keeps MiniLM's vectors")
    add(
        "--work",
        type=_path,
        help="keeps the trained federations for later parts; empty it when the code changes",
    )
    add("--results", type=Path, default=Path(__file__).with_name("results.json"), help="the saved results")
    add("--picture", type=Path, default=_ROOT / "docs/images/gain.svg")
    add(
        "--sets",
        nargs="+",
        default=list(datasets.SOURCES),
        metavar="NAME",
        help="for shortlist, accuracy, patterns",
    )
    add("--seed", type=int, default=0, help="of the split")
    add("--epsilon", type=float, default=4)
    add("--members", type=int, default=10)
    add(
        "--conversations", type=int, default=500, help="held-out ones, for shortlist and latency; at least 50"
    )
    add("--crowd", type=int, default=100, help="the nodes of crowd")
    add("--traces", type=int, default=100_000, help="for large")
    add(
        "--against",
        type=_path,
        action="append",
        default=[],
        metavar="PROGRAM",
        help="another kp-node, for ingest",
    )
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in _PARTS]:
        parser.error(f"there is no part {unknown[0]!r}: choose from {', '.join(_PARTS)}")
    return args


def _path(text: str) -> Path:
    return Path(text).absolute()


def _measure(part: str, options: Options) -> Json:
    print(f"Measuring {part}", file=sys.stderr)
    about = {"machine": _machine()} | {
        name: getattr(options, name) for name in ("members", "epsilon", "seed")
    }
    started = time.monotonic()
    figures = importlib.import_module(f"benchmarks.peers.{part}").measure(options)
    figures |= about | {"took_seconds": time.monotonic() - started}
    return dict(json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}")))


def _machine() -> Json:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "memory_gb": psutil.virtual_memory().total / 1e9,
        "load_at_start": os.getloadavg()[0],
        "python": platform.python_version(),
        **{name: version(name) for name in ("flwr", "onnxruntime", "opacus", "torch")},
    }


def _saved(path: Path) -> Json:
    return dict(json.loads(path.read_text())) if path.exists() else {}


if __name__ == "__main__":
    main()
