"""Where a running daemon listens, for `status` to read."""

import json
from pathlib import Path
from typing import Any

from kp_runtime.files import write_private

FILE = "listening.json"


def publish(home: Path, url: str, port: int, grpc_port: int | None) -> None:
    write_private(home / FILE, json.dumps({"url": url, "port": port, "grpc_port": grpc_port}).encode())


def withdraw(home: Path) -> None:
    (home / FILE).unlink(missing_ok=True)


def read(home: Path) -> dict[str, Any] | None:
    """A daemon that was killed leaves this behind, so it counts only while one runs."""
    try:
        listening: dict[str, Any] = json.loads((home / FILE).read_bytes())
    except FileNotFoundError:
        return None
    return listening
