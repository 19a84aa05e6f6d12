"""Training a local model in a process of its own, which keeps the daemon's memory and its latency low."""

import asyncio
import os
import sys
import threading
from pathlib import Path

from threadpoolctl import threadpool_limits

from kp_node.advice.advisors import Inputs, local_model, shared_model
from kp_node.advice.local import LocalModel
from kp_node.base.failures import describe_failure
from kp_node.home import Home
from kp_proto.errors import KPError

_NICENESS = 10


class TrainingError(KPError):
    code = "TRAINING_ERROR"


async def retrain(home: Home, skill: str, urgent: bool) -> LocalModel | None:
    niceness = str(0 if urgent else _NICENESS)
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, home.path, skill, niceness),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
    )
    assert child.stdin and child.stdout and child.stderr
    try:
        model, failure = await asyncio.gather(child.stdout.read(), child.stderr.read())
        status = await child.wait()
    finally:
        child.stdin.close()
    if status:
        cause = failure.decode(errors="replace").strip() or f"status {status}"
        raise TrainingError(f"cannot train the local model of {skill!r}: {cause}")
    return LocalModel.from_bytes(model) if model else None


def _end_with_daemon() -> None:
    os.read(0, 1)
    os._exit(1)


def _main(path: str, skill: str, niceness: str) -> None:
    threading.Thread(target=_end_with_daemon, daemon=True).start()
    os.nice(int(niceness))
    try:
        home = Home(Path(path))
        home.apply_policy()
        threadpool_limits(home.config.federation.cpu_threads)
        inputs = Inputs.of(home, skill)
        model = local_model(home, inputs, shared_model(home, inputs.tools))
    except Exception as error:
        sys.exit(describe_failure(error))
    sys.stdout.buffer.write(model.to_bytes() if model else b"")


if __name__ == "__main__":
    _main(*sys.argv[1:])
