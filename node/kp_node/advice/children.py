"""Training in a process of its own, which keeps the daemon's memory and its latency low."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from kp_node.base.failures import describe_failure
from kp_node.home import Home
from kp_proto.errors import KPError


class TrainingError(KPError):
    code = "TRAINING_ERROR"


async def run(module: str, home: Home, skill: str, niceness: int, purpose: str) -> bytes:
    """Run a module that calls `serve`, and return what its job does."""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, home.path, skill),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
    )
    assert child.stdin and child.stdout and child.stderr
    try:
        # Set from here, so that it holds for the imports too.
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, child.pid, os.getpriority(os.PRIO_PROCESS, 0) + niceness)
        result, failure = await asyncio.gather(child.stdout.read(), child.stderr.read())
        status = await child.wait()
    finally:
        child.stdin.close()
    if status:
        cause = failure.decode(errors="replace").strip() or f"status {status}"
        raise TrainingError(f"cannot {purpose} of {skill!r}: {cause}")
    return result


def serve(job: Callable[[Home, str], bytes | None]) -> None:
    path, skill = sys.argv[1:]
    threading.Thread(target=_end_with_daemon, daemon=True).start()
    try:
        home = Home(Path(path))
        home.apply_policy()
        threadpool_limits(home.config.federation.cpu_threads)
        result = job(home, skill)
    except Exception as error:
        sys.exit(describe_failure(error))
    sys.stdout.buffer.write(result or b"")


def _end_with_daemon() -> None:
    os.read(0, 1)
    os._exit(1)
