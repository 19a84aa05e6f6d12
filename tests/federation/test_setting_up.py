"""From installed to a scheduled, pinned federation of three, with every command counted."""

import re
import subprocess
from contextlib import ExitStack

import pytest

from kp_node.demo.processes import free_ports
from tests.builders import skill_text
from tests.programs import command_of, coordinator_json, node_json, run, wait_until

MEMBERS = ("acme", "globex", "initech")


@pytest.mark.slow
def test_three_members_need_fourteen_commands(tmp_path):
    typed, hub = [], tmp_path / "hub"
    (tmp_path / "SKILL.md").write_text(skill_text())

    def command(program, home, *arguments):
        typed.append(arguments)
        return run(program, home, *arguments).stdout

    def daemon(program, home, *arguments):
        typed.append(arguments)
        process = daemons.enter_context(subprocess.Popen(command_of(program, home, *arguments)))
        daemons.callback(process.kill)

    with ExitStack() as daemons:
        with free_ports(2) as (rpc, fleet):
            command(
                "kp-coordinator", hub, "init", "--host", "127.0.0.1", "--rpc-port", rpc, "--fleet-port", fleet
            )
        command("kp-coordinator", hub, "models", "add", tmp_path / "SKILL.md")
        command("kp-coordinator", hub, "schedule", "0 2 * * *")
        tokens = dict(map(str.split, command("kp-coordinator", hub, "invite", *MEMBERS).splitlines()))
        daemon("kp-coordinator", hub, "run")
        wait_until(lambda: coordinator_json(hub, "status")["running"])
        for name in MEMBERS:
            printed = command("kp-node", tmp_path / name, "join", tokens[name], "--skill", "support")
        [roster] = re.findall(r"\w{5}(?:-\w{5}){7}", printed)  # the last to join reads it to the others
        for name in MEMBERS:
            command("kp-node", tmp_path / name, "trust", "--roster", roster)
            daemon("kp-node", tmp_path / name, "run", "--port", 0, "--grpc-port", 0)

        assert len(typed) == 14
        wait_until(lambda: coordinator_json(hub, "status")["online"] == list(MEMBERS))
        for name in MEMBERS:
            status = node_json(tmp_path / name, "status")
            assert status["peers"]["trusted"] == 2 and "T02:00:00" in status["next_cycle"]
        # With no traces yet there is nothing to publish, but every member takes part.
        subprocess.run(command_of("kp-coordinator", hub, "train", "--rounds", 2), check=False, timeout=240)
        members = coordinator_json(hub, "status")["member_details"]
        assert [member["recent_rounds"] for member in members] == [[2]] * 3
