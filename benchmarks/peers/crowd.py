"""A cycle with many nodes. Each has its own home, gate and Fleet client, and runs as a thread."""

import multiprocessing
import os
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.peers.federation import federation_of, load, new_home
from benchmarks.peers.options import Options, in_scratch
from benchmarks.splits import Json, write_lines
from kp_node.daemon.federating import Federating
from kp_node.home import Home

_PROCESSES = 4
_ROUNDS = 20


def measure(options: Options) -> Json:
    return in_scratch(partial(_measure, options))


def _measure(options: Options, scratch: Path) -> Json:
    split = options.split("star", scratch).write()
    runs = split.training
    homes = [new_home(scratch / f"org-{number:03}", split.skill) for number in range(options.crowd)]
    for number, home in enumerate(homes):
        load(home, split.name, write_lines(scratch / "share.jsonl", runs[number :: len(homes)]))
    with federation_of(homes, split.skill) as federation, ExitStack() as stack:
        for home in homes:
            home.db.close()
        for first in range(_PROCESSES):
            paths = [home.path for home in homes[first::_PROCESSES]]
            host = multiprocessing.get_context("spawn").Process(target=_host, args=(paths,))
            host.start()
            stack.callback(host.join)
            stack.callback(host.kill)
        cycle = federation.train(_ROUNDS)
    return {"nodes": len(homes), "processes": _PROCESSES, "values": split.shape.update_size} | cycle


def _host(paths: list[Path]) -> None:
    for path in paths:
        node = Federating(Home(path), threading.Event())
        threading.Thread(target=node.answer_rounds, args=(lambda: None,), daemon=True).start()
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
