"""Many cycles on five nodes, while agents post traces, processes are killed and links are cut.

Run at length with `python -m tests.federation.soak CYCLES`. A killed process is started again, as its
service manager would; nothing else gets any help.
"""

import json
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from subprocess import run

from kp_node.audit.verification import verify
from kp_node.base import ports
from kp_node.boundary import ledger
from kp_node.boundary.accounting import lifetime_rho
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.client import Client
from kp_node.home import create_home
from kp_node.store import api_keys, models
from kp_proto.errors import KPError
from tests.builders import chat_log, install, skill_text
from tests.federation.cluster import Cluster
from tests.federation.connect_proxy import Proxy
from tests.federation.test_cycles import content_hashes, ledger_hashes
from tests.programs import command_of, wait_until

NAMES = ("steady", "b", "c", "d", "e")
FAULTS = ("kill a node", "cut a link", "stall a link", "kill the coordinator")
TIMEOUTS = {"KP_COORDINATOR__ROUND_TIMEOUT_SECONDS": "4", "KP_COORDINATOR__OFFER_TIMEOUT_SECONDS": "20"}
ROUNDS, MOST_POSTS = 8, 100_000


def post_traces(cluster, keys, acknowledged, stop):
    for number in range(MOST_POSTS):
        if stop.wait(0.05):
            return
        name = NAMES[number % len(NAMES)]
        if api := ports.read(cluster.homes[name].path):
            with suppress(KPError):
                stored = Client(api["url"], keys[name]).contribute(chat_log(number), "support")
                acknowledged[name].add(stored["id"])


def usage(process):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    files = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
    return {"mib": int(status["VmRSS"].split()[0]) // 1024, "files": files, "threads": int(status["Threads"])}


def inject(fault, cluster, proxies, rng):
    name = rng.choice(NAMES[1:])
    if fault == "kill a node":
        cluster.kill(name)
        cluster.start(name)
    elif fault == "kill the coordinator":
        cluster.kill("coordinator")
        cluster.start_coordinator()
    elif fault == "cut a link":
        proxies[rng.choice(NAMES)].cut()
    else:
        proxies[name].flowing.clear()
        time.sleep(rng.uniform(0.5, 5))
        proxies[name].flowing.set()


def soak(cluster, faults, rng):
    """Run a cycle for each fault, which may be None, and check every promise at the end."""
    acknowledged, stop = {name: set() for name in NAMES}, threading.Event()
    outcomes, usages = Counter(), []
    with ExitStack() as stack:
        proxies = {name: stack.enter_context(Proxy()) for name in NAMES}
        for name in NAMES:
            install(home := cluster.enrol(name))
            (home.path / "node.toml").write_text(f'federation.proxy = "{proxies[name].url}"')
        keys = {name: api_keys.create(home.db, "agent") for name, home in cluster.homes.items()}
        cluster.add_model(skill_text())
        cluster.start(*NAMES)
        threads = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(stop.set)
        posting = threads.submit(post_traces, cluster, keys, acknowledged, stop)
        steady = cluster.homes["steady"].db
        train = command_of("kp-coordinator", cluster.folder / "coordinator", "train", "--rounds", ROUNDS)
        for fault in faults:
            before = ledger.size(steady)
            training = threads.submit(run, train, capture_output=True, timeout=180)
            if fault:
                step = before + rng.randint(1, ROUNDS)
                wait_until(
                    lambda step=step, training=training: ledger.size(steady) >= step or training.done()
                )
                inject(fault, cluster, proxies, rng)
            outcomes["finished" if training.result().returncode == 0 else "cut short"] += 1
            cluster.wait_online(*NAMES)
            usages.append({name: usage(cluster.daemons[name]) for name in ("steady", "coordinator")})
        stop.set()
        posting.result()

        [last] = cluster.coordinator("train", "--rounds", ROUNDS)
        assert (sorted(last["members"]), last["void_rounds"]) == (sorted(NAMES), 0)
        for name, home in cluster.homes.items():
            wait_until(lambda home=home: models.shared_versions(home.db) == {"support": last["version"]})
            assert acknowledged[name] <= {id_ for (id_,) in home.db.execute("SELECT id FROM units")}
            assert 0 < home.db.value("SELECT max(spent) FROM privacy_units") <= lifetime_rho(4.0, 1e-6)
            assert verify(home, online=True)["faults"] == []
            assert "unexpected" not in cluster.log(name)
        assert content_hashes(cluster).keys() <= ledger_hashes(cluster).keys()
    return {
        "cycles": dict(outcomes),
        "faults": dict(Counter(filter(None, faults))),
        "acknowledged": sum(map(len, acknowledged.values())),
        "usage": {
            cycle: usages[cycle - 1] for cycle in (len(usages) * part // 10 for part in (1, 5, 6, 8, 10))
        },
    }


if __name__ == "__main__":
    cycles, rng, encoder = int(sys.argv[1]), random.Random(0), locate_encoder()
    # The coordinator lives through the second half, and one node throughout, so that a leak would show.
    plan = [
        rng.choice(FAULTS[: 4 if n < cycles // 2 - 5 else 3]) if rng.random() < 0.4 else None
        for n in range(cycles)
    ]
    os.environ.update(TIMEOUTS)
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(
            Cluster(Path(scratch), lambda: create_home(Path(tempfile.mkdtemp(dir=scratch)), encoder))
        ) as cluster,
    ):
        print(json.dumps(soak(cluster, plan, rng), indent=2))
