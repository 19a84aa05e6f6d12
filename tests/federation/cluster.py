"""A coordinator and nodes as real processes, set up through their commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

from kp_node.demo.processes import free_ports
from kp_node.store import peers
from tests.programs import command_of, coordinator_json, node, wait_until


class Cluster:
    def __init__(self, folder, new_home):
        self.folder, self._new_home = folder, new_home
        self.homes, self.daemons = {}, {}
        with free_ports(2) as (rpc, fleet):
            self.coordinator("init", "--host", "127.0.0.1", "--rpc-port", rpc, "--fleet-port", fleet)
        self.start_coordinator()

    def coordinator(self, *arguments, **options):
        return coordinator_json(self.folder / "coordinator", *arguments, **options)

    def start_coordinator(self):
        recorder = Path(__file__).with_name("recording_coordinator.py")
        command = [sys.executable, "-P", recorder, "--home", self.folder / "coordinator", "run"]
        self._start("coordinator", command, RECORDING=str(self.folder / "recording.jsonl"))
        wait_until(lambda: self.coordinator("status")["running"])

    def enrol(self, name):
        """Make a node that has joined, and that pins and is pinned by the others."""
        home = self._new_home()
        node(home.path, "join", self.coordinator("invite", name)["token"])
        for other_name, other in self.homes.items():
            peers.pin(home.db, other_name, other.keys.fingerprint, home.keys.fingerprint)
            peers.pin(other.db, name, home.keys.fingerprint, other.keys.fingerprint)
        self.homes[name] = home
        return home

    def start(self, *names):
        for name in names:
            self._start(
                name, command_of("kp-node", self.homes[name].path, "run", "--port", 0, "--grpc-port", 0)
            )
        self.wait_online(*names)

    def wait_online(self, *names):
        wait_until(lambda: set(names) <= set(self.coordinator("status")["online"]))

    def add_model(self, text):
        (self.folder / "SKILL.md").write_text(text)
        self.coordinator("models", "add", self.folder / "SKILL.md")

    def kill(self, name):
        self.daemons[name].kill()
        self.daemons[name].wait()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def received(self):
        """Every request that has reached the coordinator."""
        lines = (self.folder / "recording.jsonl").read_text().split("\n")[:-1]
        return [request | {"body": bytes.fromhex(request["body"])} for request in map(json.loads, lines)]

    def close(self):
        for name in self.daemons:
            self.kill(name)

    def _start(self, name, command, **environment):
        with (self.folder / f"{name}.log").open("a") as log:
            self.daemons[name] = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | environment
            )
