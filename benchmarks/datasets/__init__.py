"""Public sets of recorded agent runs, built from their authors' repositories at pinned commits.

A data folder has runs/NAME.jsonl.gz, tools/services-N.json and CREDITS.md. A run is one line, with `id`,
`task`, `kind` (the family of tasks), `success` (null if unknown) and `messages` in OpenAI's chat format.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks.datasets import services, star, workbench
from benchmarks.datasets.services import WORDINGS
from benchmarks.datasets.source import Source

FOLDER = Path(os.environ.get("BENCH_DATA") or Path(__file__).resolve().parents[2] / "build/data")

SOURCES = {"services": services.SOURCE, "star": star.SOURCE, "workbench": workbench.SOURCE}


def runs_file(data: Path, name: str) -> Path:
    return data / f"runs/{name}.jsonl.gz"


def tools_file(data: Path, name: str, wording: int) -> Path:
    return data / f"tools/{name}-{wording}.json"


def build_missing(data: Path, names: Iterable[str]) -> None:
    for name in names:
        if runs_file(data, name).exists():
            continue
        if name not in SOURCES:
            sys.exit(f"{runs_file(data, name)} is missing, and only {', '.join(SOURCES)} can be built")
        print(f"Building {name} in {data}. {SOURCES[name].credit}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="kp-bench-") as checkout:
            _download(SOURCES[name], Path(checkout))
            build(data, name, Path(checkout))


def build(data: Path, name: str, checkout: Path) -> None:
    """The runs are put in place last, so a set whose runs are there is whole."""
    source, runs = SOURCES[name], runs_file(data, name)
    for folder in ("runs", "tools", "licences"):
        (data / folder).mkdir(parents=True, exist_ok=True)
    (data / f"licences/{name}.txt").write_bytes((checkout / source.licence_file).read_bytes())
    credits = (f"- **{each}**: {it.credit} {it.url}, commit {it.commit}.\n" for each, it in SOURCES.items())
    (data / "CREDITS.md").write_text("".join(credits), encoding="utf-8")
    for wording in WORDINGS if name == "services" else ():
        tools_file(data, name, wording).write_text(json.dumps(services.definitions(checkout, wording)))
    with gzip.open(draft := runs.with_suffix(".draft"), "wt", encoding="utf-8") as lines:
        lines.writelines(json.dumps(run) + "\n" for run in source.runs(checkout))
    draft.rename(runs)


def _download(source: Source, checkout: Path) -> None:
    """Fetch only the files that are needed. Git checks them against the pinned commit's hash."""
    for command in (
        ("init", "--quiet"),
        ("remote", "add", "origin", source.url),
        (
            "sparse-checkout",
            "set",
            "--no-cone",
            *(f"/{path}" for path in (source.licence_file, *source.paths)),
        ),
        ("fetch", "--depth=1", "--filter=blob:none", "origin", source.commit),
        ("-c", "core.autocrlf=false", "checkout", "--quiet", source.commit),
    ):
        if subprocess.run(["git", "-C", checkout, *command]).returncode:
            sys.exit(f"could not download {source.url}: check the network, or name built data in BENCH_DATA")
