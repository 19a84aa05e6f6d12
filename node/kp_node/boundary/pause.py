"""The operator's switch that stops all sharing at once. Models and the pool still arrive."""

from kp_node.boundary.anchor import StoppedError
from kp_node.home import Home
from kp_node.store import journal
from kp_runtime.files import write_private

PAUSED = "sharing.paused"


def is_paused(home: Home) -> bool:
    return (home.path / PAUSED).exists()


def verify(home: Home) -> None:
    if is_paused(home):
        raise StoppedError("sharing is paused: `kp-node resume` starts it again")


def set_paused(home: Home, paused: bool) -> None:
    """A file, so that pausing does not wait for the database."""
    if paused:
        write_private(home.path / PAUSED, b"")
    else:
        (home.path / PAUSED).unlink(missing_ok=True)
    journal.record(home.db, "paused" if paused else "resumed", "sharing", {})
