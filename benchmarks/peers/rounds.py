"""Seconds a round on the star split, with a process for each node, beside stock Flower on as many values."""

from functools import partial
from pathlib import Path

from benchmarks.peers import stock_flower
from benchmarks.peers.federation import federation_of, load, new_home
from benchmarks.peers.options import Options, in_scratch
from benchmarks.splits import Json


def measure(options: Options) -> Json:
    return in_scratch(partial(_compare, options))


def _compare(options: Options, scratch: Path) -> Json:
    split, nodes = options.split("star", scratch).write(), options.members
    homes = [new_home(scratch / log.stem, split.skill) for log in split.logs]
    for home, log in zip(homes, split.logs, strict=True):
        load(home, split.name, log)
    with federation_of(homes, split.skill) as federation:
        federation.start_daemons()
        product = federation.train() | {"node_peak_mb": max(federation.peaks(homes).values())}
    flower = stock_flower.measure(nodes, split.shape.update_size, scratch / "flower")
    return {
        "nodes": nodes,
        "values": split.shape.update_size,
        "product": product,
        "flower": flower,
        "times_faster": {
            kind: seconds / product["seconds_per_round"]
            for kind, seconds in flower["seconds_per_round"].items()
        },
    }
