"""The demo's processes. The coordinator is only ever started as a program, never imported."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from kp_proto.errors import KPError

_LOG_LINES = 5


class DemoError(KPError):
    code = "DEMO_ERROR"


class Processes:
    """Starts programs, and ends every one of them on leaving the `with` block."""

    def __init__(self) -> None:
        self._children: list[subprocess.Popen[str]] = []
        self._logs: dict[Path, subprocess.Popen[str]] = {}

    def start_daemon(self, program: str, home: Path, *options: str) -> None:
        log = home / "daemon.log"
        with log.open("a") as output:
            self._logs[log] = self._start(program, home, ("run", *options), output, output)

    def coordinator(self, home: Path, *arguments: str, progress: Callable[[str], None] | None = None) -> Any:
        """Run a `kp-coordinator` command, and return its JSON."""
        child = self._start("kp_coordinator", home, (*arguments, "--json"), subprocess.PIPE, subprocess.PIPE)
        assert child.stdout and child.stderr
        last_line = ""
        for line in child.stderr if progress else ():
            last_line = line.strip()
            if progress and not last_line.startswith("error:"):
                progress(last_line)
        output, errors = child.stdout.read(), child.stderr.read()
        if child.wait():
            raise DemoError(f"`kp-coordinator {arguments[0]}` failed: {errors.strip() or last_line}")
        return json.loads(output)

    def verify_alive(self) -> None:
        for log, daemon in self._logs.items():
            if daemon.poll() is not None:
                last_lines = " | ".join(log.read_text(errors="replace").splitlines()[-_LOG_LINES:])
                raise DemoError(f"the daemon of {log.parent.name} stopped: {last_lines}")

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            assert child.stdin
            child.stdin.close()
        for child in self._children:
            with child:  # closes its pipes and waits
                pass

    def _start(
        self,
        program: str,
        home: Path,
        arguments: tuple[str, ...],
        output: IO[str] | int,
        errors: IO[str] | int,
    ) -> subprocess.Popen[str]:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "kp_node.demo.child", program, "--home", str(home), *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            encoding="utf-8",
            env=os.environ | {"PYTHONUTF8": "1"},
            start_new_session=True,  # Ctrl-C reaches the demo alone, which then ends its children
        )
        self._children.append(child)
        return child


@contextmanager
def free_ports(count: int) -> Iterator[list[int]]:
    """Distinct loopback ports, held until the block ends."""
    with ExitStack() as stack:
        yield [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]
