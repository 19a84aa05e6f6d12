"""Seconds a round on the star split, with a process for each node, beside stock Flower on as many values."""

from functools import partial
from pathlib import Path

from benchmarks.peers import stock_flower
from benchmarks.peers.federation import federation_of, load, new_home
from benchmarks.peers.options import Options, in_scratch
from benchmarks.peers.splits import Json, Split


def measure(options: Options) -> Json:
    return {"federations": [in_scratch(partial(_compare, options, nodes)) for nodes in options.nodes]}


def _compare(options: Options, nodes: int, scratch: Path) -> Json:
    split = Split.make(options.reference, "star", options.seeds[0], scratch, nodes)
    homes = [new_home(scratch / log.stem, split.skill) for log in split.logs]
    for home, log in zip(homes, split.logs, strict=True):
        load(home, split.name, log)
    with federation_of(homes) as federation:
        federation.start_daemons()
        product = federation.train(split.skill) | {"node_peak_mb": federation.peaks(homes)}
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
