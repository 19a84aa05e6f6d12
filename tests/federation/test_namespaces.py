"""A cycle between hosts of their own. Nodes accept no connection, and one has no route but to its proxy."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from kp_node.store import models, peers
from tests.builders import install, skill_text
from tests.programs import command_of, wait_until

HUB, PROXY = "10.77.0.1", "10.77.3.1"
LINKS = [("hub", "a"), ("hub", "b"), ("hub", "proxy"), ("proxy", "c")]
DIAL_OUT_ONLY = """table inet node { chain input {
    type filter hook input priority 0; policy drop; iif lo accept; ct state established accept; }; }"""
LISTEN = "import socket, sys; server = socket.create_server(('', 9000)); print(flush=True); sys.stdin.read()"

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not (shutil.which("ip") and shutil.which("nft")), reason="needs root, ip and nft"
)


def on(host, *command):
    return ["ip", "netns", "exec", f"kp{os.getpid()}{host}", *map(str, command)]


def run(command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=120, **options).stdout


def can_dial(host, address, port):
    program = f"import socket; socket.create_connection(('{address}', {port}), 1)"
    return subprocess.run(on(host, sys.executable, "-c", program), capture_output=True).returncode == 0


@pytest.fixture
def start():
    with ExitStack() as stack:
        for host in ("hub", "proxy", "a", "b", "c"):
            run(["ip", "netns", "add", name := f"kp{os.getpid()}{host}"])
            stack.callback(run, ["ip", "netns", "delete", name])
            run(on(host, "ip", "link", "set", "lo", "up"))
        for number, (near, far) in enumerate(LINKS):
            run(
                on(
                    near,
                    "ip",
                    "link",
                    "add",
                    f"to-{far}",
                    "type",
                    "veth",
                    "peer",
                    "uplink",
                    "netns",
                    on(far)[3],
                )
            )
            for end, (host, device) in enumerate(((near, f"to-{far}"), (far, "uplink")), 1):
                run(on(host, "ip", "address", "add", f"10.77.{number}.{end}/30", "dev", device))
                run(on(host, "ip", "link", "set", device, "up"))
            if near == "hub" and number:
                run(on(far, "ip", "route", "add", HUB, "via", f"10.77.{number}.1"))

        def start(host, *command):
            process = subprocess.Popen(on(host, *command), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.mark.slow
def test_a_cycle_across_network_namespaces(start, tmp_path, new_home):
    def coordinator(*arguments):
        return json.loads(
            run(on("hub", *command_of("kp-coordinator", tmp_path / "hub", *arguments, "--json")))
        )

    start("a", sys.executable, "-c", LISTEN).stdout.readline()
    assert can_dial("hub", "10.77.0.2", 9000)
    for host in "abc":
        run(on(host, "nft", "-f", "-"), input=DIAL_OUT_ONLY)
    assert not can_dial("hub", "10.77.0.2", 9000)

    coordinator("init", "--host", HUB)
    (tmp_path / "SKILL.md").write_text(skill_text())
    coordinator("models", "add", tmp_path / "SKILL.md")
    start("hub", *command_of("kp-coordinator", tmp_path / "hub", "run"))
    start("proxy", sys.executable, Path(__file__).with_name("connect_proxy.py"), HUB, PROXY, 3128)
    wait_until(lambda: coordinator("status")["running"] and can_dial("c", PROXY, 3128))
    assert not can_dial("c", HUB, 7443)

    homes = {host: new_home() for host in "abc"}
    for host, home in homes.items():
        install(home)
        for name in homes.keys() - {host}:
            peers.pin(home.db, name, homes[name].keys.fingerprint, home.keys.fingerprint)
        environment = ["env", f"HTTPS_PROXY=http://{PROXY}:3128"] if host == "c" else []
        run(
            on(
                host,
                *environment,
                *command_of("kp-node", home.path, "join", coordinator("invite", host)["token"]),
            )
        )
        start(host, *environment, *command_of("kp-node", home.path, "run"))
    wait_until(lambda: len(coordinator("status")["online"]) == 3)

    [report] = coordinator("train", "--rounds", 5)
    assert (report["members"], report["void_rounds"]) == (list("abc"), 0)
    wait_until(lambda: all(models.shared_versions(home.db) for home in homes.values()))
