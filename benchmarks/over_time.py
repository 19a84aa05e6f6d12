"""Thirty days of a federation on a nightly schedule, with the real programs. Only the clock is simulated.

    python -m benchmarks.over_time SPLIT [--backlog DAYS]

SPLIT is from `python -m benchmarks.splits`, of a set whose members have the same tool names.
Each day every node ingests a thirtieth of its runs, and each night the coordinator's own slot logic is
given that night's time. Every published model is scored through `kp-node advise --model shared`.
With a backlog, the schedule starts on that night. Prints one JSON object: `top1` is the model's on the
thirtieth night, and `worst_drop` also covers the cycle after it, if any runs were still unused.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import pairwise, permutations
from pathlib import Path

from benchmarks.scoring import top1_of_output
from kp_coordinator.base.home import Home as CoordinatorHome
from kp_coordinator.base.home import initialise
from kp_coordinator.membership import enrolment
from kp_coordinator.training import cycle_queue, timetable
from kp_node.base.policy import Ceiling
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.boundary.enrolment import join
from kp_node.demo.processes import Processes, free_ports
from kp_node.demo.scenario import read_split
from kp_node.home import Home, create_home
from kp_node.ingest.loading import ingest
from kp_node.skills.skill_files import install_files
from kp_node.store import models, peers, skills
from kp_runtime.schedule import Schedule

DAYS = 30
NIGHTLY = Schedule(schedule="0 2 * * *")
PATIENCE_SECONDS = 300


class Federation:
    def __init__(self, split: Path, folder: Path, epsilon: float, seed: int, processes: Processes) -> None:
        self.split, self.folder, self.processes = split, folder, processes
        self.scenario = read_split(split)
        self.questions = split / "questions.jsonl"
        (workload,) = self.scenario.workloads
        encoder = locate_encoder()
        os.environ.update(no_proxy="127.0.0.1", no_grpc_proxy="127.0.0.1")
        self.coordinator = self._start_coordinator(workload.skill)
        self.homes: dict[str, Home] = {}
        self.runs: dict[str, list[bytes]] = {}
        for name, log in workload.logs.items():
            home = self.homes[name] = create_home(folder / name, encoder)
            (self.skill,), _ = install_files(home.db, home.config.privacy, [workload.skill])
            skills.change(home.db, home.config.privacy, self.skill, Ceiling.parse({"epsilon": epsilon}))
            join(home, enrolment.invite(self.coordinator, name, 1)[0])
            processes.start_daemon("kp_node", home.path, "--port", "0", "--grpc-port", "0")
            self.runs[name] = log.read_bytes().splitlines()
            random.Random(f"{seed} {name}").shuffle(self.runs[name])
        for (_, home), (name, peer) in permutations(self.homes.items(), 2):
            peers.pin(home.db, name, peer.keys.fingerprint, home.keys.fingerprint)
        self._wait(lambda: len(self.coordinator.online() or ()) == len(self.homes))

    def work(self, day: int) -> None:
        path = self.folder / "today.jsonl"
        for name, home in self.homes.items():
            if runs := self.runs[name][day - 1 :: DAYS]:
                path.write_bytes(b"\n".join(runs))
                ingest(home, [path], self.skill, lambda rejection: sys.exit(str(rejection)))

    def take_slot(self, night: datetime) -> cycle_queue.Report | None:
        if not (queued := timetable.take_slot(self.coordinator.database, NIGHTLY, night)):
            return None
        outcome = cycle_queue.follow(self.coordinator, queued[0], lambda _: None)
        if outcome.error or not (report := outcome.report):
            sys.exit(outcome.error)
        wanted = {self.skill: report.version}
        self._wait(lambda: all(models.shared_versions(home.db) == wanted for home in self.homes.values()))
        return report

    def score(self) -> float:
        home = next(iter(self.homes.values()))
        node = [str(Path(sys.executable).with_name("kp-node")), "--home", str(home.path)]
        question = ["advise", str(self.questions), "--skill", self.skill, "--model", "shared"]
        return top1_of_output(self.split, subprocess.check_output([*node, *question]))

    def _start_coordinator(self, skill: Path) -> CoordinatorHome:
        with free_ports(2) as (rpc, fleet):
            choices = {"host": "127.0.0.1", "rpc_port": rpc, "fleet_port": fleet}
            home = initialise(self.folder / "coordinator", dict(choices))
        self.processes.coordinator(home.path, "models", "add", str(skill))
        self.processes.start_daemon("kp_coordinator", home.path)
        self._wait(lambda: home.online() is not None)
        return home

    def _wait(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not ready():
            self.processes.verify_alive()
            if time.monotonic() > deadline:
                sys.exit("gave up waiting for the daemons")
            time.sleep(0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("split", type=Path)
    parser.add_argument("--backlog", type=int, default=1, choices=range(1, DAYS + 1), metavar="DAYS")
    parser.add_argument("--epsilon", type=float, default=4)
    parser.add_argument("--seed", type=int, default=0, help="for the order in which runs arrive")
    arguments = parser.parse_args()
    nights, cycles = NIGHTLY.slots_after(datetime.now(UTC) - timedelta(days=2 * DAYS)), []
    with tempfile.TemporaryDirectory() as folder, Processes() as processes:
        federation = Federation(arguments.split, Path(folder), arguments.epsilon, arguments.seed, processes)
        for day, night in enumerate(nights, 1):
            if day <= DAYS:
                federation.work(day)
            if day >= arguments.backlog and (report := federation.take_slot(night)):
                top1 = federation.score()
                cycles.append({"night": day, "top1": top1, "void_rounds": report.void_rounds})
                print(cycles[-1], file=sys.stderr)
                if day >= DAYS:
                    break
    drop = max((before["top1"] - after["top1"] for before, after in pairwise(cycles)), default=0)
    top1 = [cycle["top1"] for cycle in cycles if cycle["night"] <= DAYS][-1]
    print(json.dumps({"top1": top1, "worst_drop": round(max(drop, 0), 1), "cycles": cycles}))


if __name__ == "__main__":
    main()
