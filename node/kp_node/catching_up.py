"""Everything that a node does with its coordinator between cycles, in order. None of it depends on traces."""

from collections.abc import Iterator
from contextlib import contextmanager

from kp_node.audit.states import index_receipts
from kp_node.boundary import anchor, outbox, pause, witness
from kp_node.boundary.rpc import Coordinator
from kp_node.boundary.sync import sync
from kp_node.home import Home
from kp_node.sharing.mirror import mirror
from kp_node.store import membership
from kp_proto.errors import NotFoundError


def catch_up(home: Home, coordinator: Coordinator, revision: int = 0) -> int:
    """Wait a while for the coordinator to move past `revision`. Returns the revision reached."""
    reached = sync(home, coordinator, revision)
    if reached != revision:
        mirror(home, coordinator)
    # A node that has stopped sharing still receives models and the pool.
    if anchor.why_stopped(home) is None:
        if not pause.is_paused(home):
            outbox.deliver(home, coordinator)
        witness.exchange(home, coordinator)
        index_receipts(home.db)
    return reached


@contextmanager
def connected(home: Home) -> Iterator[Coordinator]:
    """Catch up first, so that nothing is charged unless the coordinator answers, and again afterwards."""
    joined = membership.read(home.db)
    if joined is None:
        raise NotFoundError("this node belongs to no federation: see `kp-node join`")
    with Coordinator(home, joined) as coordinator:
        catch_up(home, coordinator)
        yield coordinator
        catch_up(home, coordinator)
