"""Measure the product beside its peers, print the figures as JSON, and merge them into the saved results.

  rounds     seconds a round and memory, with real processes, beside stock Flower
  crowd      a cycle with 100 nodes
  gradients  clipped gradients, beside Opacus in each of its modes
  large      one node with 100,000 traces: its rounds, and its patterns
  accuracy   accuracy at each ε, beside Opacus with FedAvg, training alone and pooling; and the default mix
  patterns   the share of held-out runs that published patterns open
  plots      draw the saved results

These run only when named:

  tune       choose the settings of Opacus with FedAvg again, as after a change to the features
  tables     print the saved results as Markdown
"""

import argparse
import importlib
import json
import os
import platform
import signal
import sys
import time
import traceback
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.peers import plots, tables
from benchmarks.peers.options import Options
from benchmarks.peers.splits import Json

_ROOT = Path(__file__).resolve().parents[2]
_SETS = ["star", "workbench", "retail", "airline"]
_DEFAULT_PARTS = ["rounds", "crowd", "gradients", "large", "accuracy", "patterns", "plots"]
_PARTS = ["tune", *_DEFAULT_PARTS, "tables"]


def main() -> None:
    args = _arguments()
    options = Options(args.reference.resolve(), args.sets, args.seeds, args.nodes, args.crowd, args.traces)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    failed = []
    for part in args.parts or _DEFAULT_PARTS:
        try:
            if part == "plots":
                plots.draw(_saved(args.results), args.images)
            elif part == "tables":
                print(tables.markdown(_saved(args.results)))
            else:
                result = {part: _measure(part, options)}
                print(json.dumps(result), flush=True)
                if part != "tune":
                    args.results.write_text(json.dumps(_saved(args.results) | result, indent=2) + "\n")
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
    add("--reference", type=Path, default=_ROOT.parent / "shared", help="holds data/runs/ and tools/")
    add("--results", type=Path, default=Path(__file__).with_name("results.json"), help="the saved results")
    add("--images", type=Path, default=_ROOT / "docs/images", help="where the plots go")
    add("--sets", nargs="+", default=_SETS, metavar="NAME", help="for accuracy, patterns and tune")
    add("--seeds", nargs="+", type=int, default=[0, 4, 5], help="of the splits; accuracy alone uses them all")
    add("--nodes", nargs="+", type=int, default=[3, 10], help="for rounds")
    add("--crowd", type=int, default=100, help="the nodes of crowd")
    add("--traces", type=int, default=100_000, help="for large")
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in _PARTS]:
        parser.error(f"there is no part {unknown[0]!r}: choose from {', '.join(_PARTS)}")
    if set(args.parts or _DEFAULT_PARTS) - {"plots", "tables"}:
        runs = (f"data/runs/{name}.jsonl.gz" for name in ("star", *args.sets))
        for needed in ("tools/split.py", "tools/score.py", *runs):
            if not (args.reference / needed).is_file():
                parser.error(f"{args.reference} has no {needed}: name the right folder with --reference")
    return args


def _measure(part: str, options: Options) -> Json:
    print(f"Measuring {part}", file=sys.stderr)
    machine, started = _machine(), time.monotonic()
    module = importlib.import_module(f"benchmarks.peers.{'fedavg' if part == 'tune' else part}")
    figures = module.measure(options) | {"machine": machine, "took_seconds": time.monotonic() - started}
    return dict(json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}")))


def _machine() -> Json:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "memory_gb": psutil.virtual_memory().total / 1e9,
        "load_at_start": os.getloadavg()[0],
        "python": platform.python_version(),
        **{name: version(name) for name in ("flwr", "opacus", "torch")},
    }


def _saved(path: Path) -> Json:
    return dict(json.loads(path.read_text())) if path.exists() else {}


if __name__ == "__main__":
    main()
