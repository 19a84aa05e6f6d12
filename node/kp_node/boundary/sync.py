"""Fetching the list of peers and the shared models. The node fetches all of them, so asking tells nothing."""

import logging

from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.store import facts, models, peers
from kp_node.store.membership import Membership
from kp_proto import limits
from kp_proto.advisor import Shape
from kp_proto.clock import timestamp
from kp_proto.errors import ProtocolError
from kp_proto.identity import PROTOCOL, fingerprint, identity_of, version_mismatch
from kp_proto.wire.membership_pb2 import FetchModelRequest, Model, SyncRequest, SyncResponse

log = logging.getLogger(__name__)

_WAIT_SECONDS = 70  # the coordinator holds the call open until something changes


def sync(home: Home, coordinator: Coordinator, revision: int = 0) -> int:
    """Wait for the coordinator to move past `revision`, and catch up. Returns the revision reached."""
    state = coordinator.call("Membership/Sync", SyncRequest(revision=revision), SyncResponse, _WAIT_SECONDS)
    if state.protocol != PROTOCOL:
        raise ProtocolError(version_mismatch(node=PROTOCOL, coordinator=state.protocol))
    outlook = {"next_cycle": state.next_cycle[:40], "last_skipped": state.last_skipped[:300]}
    facts.write(home.db, "coordinator", outlook | {"reached_at": timestamp()})
    if state.revision == revision:
        return revision
    if len(state.models) > limits.MAX_MODELS or len(state.peers) > limits.MAX_COHORT:
        raise ProtocolError("the coordinator lists more models or members than a federation may have")
    own = identity_of(home.keys.identity)
    peers.replace_listed(
        home.db, {peer.name: fingerprint(peer.identity) for peer in state.peers if peer.identity != own}
    )
    held = models.shared_versions(home.db)
    for name in held.keys() - {listed.name for listed in state.models}:
        models.drop_shared(home.db, name)
    for listed in state.models:
        if held.get(listed.name) == listed.version:
            continue
        model = coordinator.call("Membership/FetchModel", FetchModelRequest(name=listed.name), Model)
        try:
            _verify(model, listed.name, home.encoder_id)
        except ProtocolError as error:
            log.warning("left out the model %s: %s", listed.name, error)
        else:
            models.save_shared(home.db, model)
            log.info("received version %d of the model %s", model.version, model.name)
    return state.revision


def sync_once(home: Home, membership: Membership) -> None:
    with Coordinator(home, membership) as coordinator:
        sync(home, coordinator)


def _verify(model: Model, name: str, encoder_id: str) -> None:
    if model.name != name or model.version >= 2**63:
        raise ProtocolError("its name or version is not the one listed")
    if model.encoder != encoder_id:
        raise ProtocolError("it needs another encoder than this node's")
    Shape(tuple(model.tools), model.encoder).decode(model.weights)
