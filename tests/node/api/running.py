"""A node's daemon as a real process, on loopback ports of its own choosing."""

import subprocess

import httpx

from kp_node.base import ports
from kp_node.store import api_keys
from tests.programs import command_of, wait_until


class RunningNode:
    def __init__(self, home):
        self.home, self.process, self._clients = home, None, []
        self._log = home.path.with_name(f"{home.path.name}.log")
        self.port = self.grpc_port = 0

    def start(self):
        """Start, or start again on the same HTTP port."""
        ports.withdraw(self.home.path)
        command = command_of("kp-node", self.home.path, "run", "--port", self.port, "--grpc-port", 0)
        with self._log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: ports.read(self.home.path) or self.process.poll() is not None)
        listening = ports.read(self.home.path)
        assert listening, self.log()
        self.url, self.port, self.grpc_port = listening["url"], listening["port"], listening["grpc_port"]
        return self

    def key(self, agent="alice", skill=None):
        return api_keys.create(self.home.db, agent, skill)

    def client(self, agent="alice", skill=None, **options):
        """An HTTP client with a new key, or with none if `agent` is None."""
        headers = {"Authorization": f"Bearer {self.key(agent, skill)}"} if agent else {}
        self._clients.append(
            httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, **options)
        )
        return self._clients[-1]

    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.kill()
