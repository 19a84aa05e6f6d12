"""What a cycle publishes when one of its members is killed early, through the real commands alone.

    python -m benchmarks.lost_member SPLIT [--programs DIR] [--scenario NAME]...

SPLIT is from `python -m benchmarks.splits workbench SPLIT --orgs 3`.
Each scenario starts from the same stored traces:

    whole      nothing fails
    restarted  a member is killed after round --after, and started again at once
    late       it is killed, comes back only after the cycle has given up, and a second cycle is run

Prints a JSON object for each: `top1` has the accuracy of the shared model after each cycle, or null if there
is none. --programs names the folder of another release's two commands.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import permutations
from pathlib import Path
from typing import Any

from benchmarks.scoring import top1_of_output

SCENARIOS = ("whole", "restarted", "late")
HUB = "coordinator"
PATIENCE_SECONDS = 300


class Federation:
    def __init__(self, options: argparse.Namespace, folder: Path, stack: ExitStack) -> None:
        self.options, self.folder, self.stack = options, folder, stack
        self.logs = {log.stem: log for log in sorted((options.split / "orgs").glob("*.jsonl"))}
        self.daemons: dict[str, subprocess.Popen[bytes]] = {}

    def command(self, name: str, *arguments: object) -> list[str]:
        program = self.options.programs / ("kp-coordinator" if name == HUB else "kp-node")
        return [str(program), "--home", str(self.folder / name), *map(str, arguments)]

    def run(self, name: str, *arguments: object) -> bytes:
        return subprocess.run(self.command(name, *arguments), capture_output=True, check=True).stdout

    def ask(self, name: str, *arguments: object) -> Any:
        return json.loads(self.run(name, *arguments, "--json"))

    def start(self, name: str) -> None:
        ports = () if name == HUB else ("--port", 0, "--grpc-port", 0)
        daemon = subprocess.Popen(self.command(name, "run", *ports), stderr=subprocess.DEVNULL)
        self.daemons[name] = self.stack.enter_context(daemon)
        self.stack.callback(daemon.kill)
        if name == HUB:
            wait_until(lambda: self.ask(HUB, "status")["running"])

    def wait_for_members(self) -> None:
        wait_until(lambda: len(self.ask(HUB, "status")["online"]) == len(self.logs))

    def set_up(self) -> str:
        """Returns the skill's name."""
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
            ports = ("--rpc-port", one.getsockname()[1], "--fleet-port", other.getsockname()[1])
        self.run(HUB, "init", "--host", "127.0.0.1", *ports)
        skill: str = self.ask(HUB, "models", "add", self.options.split / "skill")["name"]
        self.start(HUB)
        fingerprints = {}
        for name, log in self.logs.items():
            fingerprints[name] = self.ask(name, "init")["fingerprint"]
            self.run(name, "skills", "add", self.options.split / "skill")
            self.run(name, "ingest", log, "--skill", skill)
            self.run(name, "join", self.ask(HUB, "invite", name)["token"])
        for name, peer in permutations(self.logs, 2):
            self.run(name, "trust", peer, fingerprints[peer])
        return skill

    def play(self, scenario: str, skill: str) -> dict[str, object]:
        os.environ.pop("KP_COORDINATOR__REJOIN_TIMEOUT_SECONDS", None)
        if scenario == "late" and "rejoin_timeout" in (self.folder / HUB / "coordinator.toml").read_text():
            os.environ["KP_COORDINATOR__REJOIN_TIMEOUT_SECONDS"] = "1"
        for name in (HUB, *self.logs):
            self.start(name)
        self.wait_for_members()
        victim = list(self.logs)[-1]
        with subprocess.Popen(
            self.command(HUB, "train"), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as training:
            assert training.stdout
            for line in training.stdout if scenario != "whole" else ():
                if ": round " in line and int(line.split()[2]) >= self.options.after:
                    self.daemons[victim].kill()
                    self.daemons[victim].wait()
                    break
            if scenario == "restarted":
                self.start(victim)
            outcome = [line for line in training.stdout.read().splitlines() if ": round " not in line]
        scores = [self.score(skill)]
        if scenario == "late":
            self.start(victim)
            self.wait_for_members()
            self.run(HUB, "train")
            scores.append(self.score(skill))
        return {"scenario": scenario, "top1": scores, "first_cycle": outcome}

    def score(self, skill: str) -> Any:
        if not self.ask(HUB, "models", "list")[0]["version"]:
            return None
        name, split = next(iter(self.logs)), self.options.split
        version = self.ask(HUB, "models", "list")[0]["version"]
        wait_until(lambda: self.ask(name, "status")["shared_models"] == {skill: version})
        question = ("advise", split / "questions.jsonl", "--skill", skill, "--model", "shared")
        return top1_of_output(split, self.run(name, *question))


def wait_until(ready: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not ready():
        if time.monotonic() > deadline:
            sys.exit("gave up waiting for the daemons")
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("split", type=Path)
    parser.add_argument("--programs", type=Path, default=Path(sys.executable).parent)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS)
    parser.add_argument("--after", type=int, default=1, help="the round after which the member is killed")
    options = parser.parse_args()
    os.environ.update(no_proxy="127.0.0.1", no_grpc_proxy="127.0.0.1")
    with tempfile.TemporaryDirectory() as scratch:
        with ExitStack() as stack:
            skill = Federation(options, original := Path(scratch) / "original", stack).set_up()
        for number, scenario in enumerate(options.scenario or SCENARIOS):
            with ExitStack() as stack:
                folder = shutil.copytree(original, Path(scratch) / str(number))
                print(json.dumps(Federation(options, folder, stack).play(scenario, skill)), flush=True)


if __name__ == "__main__":
    main()
