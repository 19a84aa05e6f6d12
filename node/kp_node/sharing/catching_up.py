"""Everything that a node does with its coordinator between cycles, in order. None of it depends on traces."""

from collections.abc import Iterator
from contextlib import contextmanager

from kp_node.boundary import anchor, outbox, pause, witness
from kp_node.boundary.receipts import index_receipts
from kp_node.boundary.rpc import Coordinator
from kp_node.boundary.sync import sync
from kp_node.home import Home
from kp_node.sharing.mirror import mirror
from kp_node.store import membership
from kp_proto.errors import NotFoundError
from kp_runtime.files import taking_turns

# The daemon and a command would otherwise race for the mirror's cursor, the outbox and the last checkpoint.
_TURN = "coordinator.lock"


def catch_up(home: Home, coordinator: Coordinator, revision: int) -> int:
    """Wait a while for the coordinator to move past `revision`. Returns the revision reached."""
    reached = sync(home, coordinator, revision)
    with taking_turns(home.path / _TURN):
        _settle(home, coordinator, changed=reached != revision)
    return reached


@contextmanager
def connected(home: Home) -> Iterator[Coordinator]:
    """Catch up first, so that nothing is charged unless the coordinator answers, and again afterwards."""
    joined = membership.read(home.db)
    if joined is None:
        raise NotFoundError("this node belongs to no federation: see `kp-node join`")
    with Coordinator(home, joined) as coordinator, taking_turns(home.path / _TURN):
        sync(home, coordinator)
        _settle(home, coordinator)
        yield coordinator
        _settle(home, coordinator)


def _settle(home: Home, coordinator: Coordinator, *, changed: bool = True) -> None:
    # A node that has stopped sharing still receives models and the pool.
    if changed:
        mirror(home, coordinator)
    if anchor.why_stopped(home) is None:
        if not pause.is_paused(home):
            outbox.deliver(home, coordinator)
        witness.exchange(home, coordinator)
        index_receipts(home.db)
