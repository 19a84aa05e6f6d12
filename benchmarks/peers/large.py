"""One node with very many fresh traces, star's runs over and over: its rounds, and its patterns."""

import shutil
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks.peers.federation import federation_of, kp_node, load, new_home
from benchmarks.peers.options import Options, in_scratch
from benchmarks.splits import Json, Split, write_lines
from kp_node.audit import entries
from kp_node.base.policy import Ceiling
from kp_node.home import Home
from kp_node.store import skills

_ROUNDS = 5


def measure(options: Options) -> Json:
    return in_scratch(partial(_measure, options))


def _measure(options: Options, scratch: Path) -> Json:
    split = options.split("star", scratch).write()
    runs = islice(cycle(split.training), options.traces)
    log = write_lines(scratch / "large.jsonl", (run | {"id": f"run/{n}"} for n, run in enumerate(runs)))
    home = new_home(scratch / "patterns/large", split.aggregated_skill(0))
    started = time.perf_counter()
    load(home, split.name, log)
    ingest_seconds = time.perf_counter() - started
    # A trace has one budget, so each measurement needs a copy of its own.
    home.db.close()
    copy = shutil.copytree(home.path, scratch / "training/large")
    return {
        "traces": options.traces,
        "ingest_seconds": ingest_seconds,
        "training": _training(Home(copy), split),
        "patterns": _patterns(Home(home.path)),
    }


def _training(home: Home, split: Split) -> Json:
    """A round needs three nodes, so two with no traces take part, and their time counts too."""
    skills.change(home.db, home.config.privacy, split.name, Ceiling.parse({"privacy_level": "federated"}))
    skills.apply_to_stored(home.db, home.config.privacy, split.name)
    empty = [new_home(home.path.with_name(f"empty-{number}"), split.skill) for number in range(2)]
    with federation_of([home, *empty], split.skill) as federation:
        federation.start_daemons()
        preparing_seconds = federation.prepare(home)
        figures = federation.train(_ROUNDS) | {"preparing_seconds": preparing_seconds}
        figures["peak_mb"] = federation.peaks([home])[home.path.name]
    charges = [entry["charge"]["units"] for entry in entries.read_all(home.db) if entry["kind"] == "gradient"]
    return figures | {"units": min(charges)}


def _patterns(home: Home) -> Json:
    """Whole commands, start-up included."""
    with federation_of([home]):
        started = time.perf_counter()
        kp_node("--home", home.path, "preview")
        previewed = time.perf_counter()
        publication = kp_node("--home", home.path, "publish")
        published = time.perf_counter()
    [release] = publication["entries"]
    return {
        "preview_seconds": previewed - started,
        "publish_seconds": published - previewed,
        "units": release["charge"]["units"],
        "released": release["patterns"],
    }
