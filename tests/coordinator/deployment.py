"""A real coordinator on loopback, driven through its command line."""

import json
import os
import socket
import subprocess
import sys

from kp_coordinator.base.home import Home, initialise
from kp_coordinator.membership import enrolment
from tests.programs import wait_until

TOOLS = ("lookup", "refund", "reply")


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


class Deployment:
    def __init__(self, folder):
        self.folder, self.path, self.user_home = folder, folder / "home", folder / "user"
        self.user_home.mkdir()
        self.daemon = None
        self.constants = {}
        """Python source for constants to replace, by `module.NAME`."""
        self._processes = []

    def init(self, **settings):
        rpc_port, fleet_port = free_ports()
        initialise(self.path, {"rpc_port": rpc_port, "fleet_port": fleet_port, **settings})
        return self

    @property
    def home(self):
        return Home(self.path)

    def spawn(self, *arguments, stderr=subprocess.PIPE):
        source = "import datetime\n"
        for name, value in self.constants.items():
            path = name if name.startswith("kp_") else f"kp_coordinator.{name}"
            source += f"import {path.rpartition('.')[0]}; {path} = {value}\n"
        source += "from kp_coordinator.cli import main; main()"
        process = subprocess.Popen(
            [sys.executable, "-c", source, "--home", self.path, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            cwd=self.user_home,
            env=os.environ | {"HOME": str(self.user_home), "TMPDIR": str(self.user_home)},
        )
        self._processes.append(process)
        return process

    def run(self, *arguments):
        return finished(self.spawn(*arguments))

    def json(self, *arguments):
        result = self.run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.daemon = self.spawn("run", stderr=log)
        home = self.home
        wait_until(lambda: home.online() is not None or self.daemon.poll() is not None)
        assert self.daemon.poll() is None, self.log()
        return self

    def log(self):
        return (self.folder / "log").read_text()

    def invite(self, name, hours=1):
        return enrolment.invite(self.home, name, hours)[0]

    def add_model(self, name, tools=TOOLS):
        path = self.folder / "SKILL.md"
        path.write_text(f"---\nname: {name}\ndescription: Support\nallowed-tools: {' '.join(tools)}\n---\n")
        return self.json("models", "add", path)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()


def finished(process):
    stdout, stderr = process.communicate(timeout=120)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
