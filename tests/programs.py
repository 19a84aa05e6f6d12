"""The two commands, run as a user runs them."""

import json
import subprocess
import sys
import time
from pathlib import Path


def command_of(program, home, *arguments):
    return [str(Path(sys.executable).with_name(program)), "--home", str(home), *map(str, arguments)]


def run(program, home, *arguments, status=0, **options):
    command = command_of(program, home, *arguments)
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def node(home, *arguments, **options):
    return run("kp-node", home, *arguments, **options)


def node_json(home, *arguments, **options):
    return json.loads(node(home, *arguments, "--json", **options).stdout)


def coordinator_json(home, *arguments, **options):
    return json.loads(run("kp-coordinator", home, *arguments, "--json", **options).stdout)


def wait_until(ready, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := ready()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value
