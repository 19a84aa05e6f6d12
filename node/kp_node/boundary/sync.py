"""Fetching the list of peers and the shared models. The node fetches all of them, so asking tells nothing."""

import logging
from collections.abc import Sequence
from importlib.metadata import version

from kp_node.boundary import definitions, following
from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.store import facts, membership, models, peers
from kp_node.store.membership import Membership
from kp_proto import limits
from kp_proto.advisor import Shape
from kp_proto.clock import timestamp
from kp_proto.errors import AuthenticationError, KPError, ProtocolError
from kp_proto.identity import PROTOCOL, fingerprint, identity_of, version_mismatch
from kp_proto.roster import verified_predecessors
from kp_proto.wire.membership_pb2 import FetchModelRequest, Model, Peer, SyncRequest, SyncResponse

log = logging.getLogger(__name__)

_WAIT_SECONDS = 70  # the coordinator holds the call open until something changes
_BRIEF_SECONDS = 5
_VERSION = version("kp-node")


def sync(home: Home, coordinator: Coordinator, revision: int = 0) -> int:
    """Wait for the coordinator to move past `revision`, and catch up. Returns the revision reached."""
    state = _ask(home, coordinator, revision, _WAIT_SECONDS)
    if state.revision == revision:
        return revision
    _take_roster(home, state.peers)
    definitions.fetch_changed(home, coordinator, state.definitions)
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


def sync_once(home: Home, joined: Membership) -> None:
    with Coordinator(home, joined) as coordinator:
        sync(home, coordinator)


def refresh_roster(home: Home) -> None:
    """Ask who the members are now, without waiting long or fetching any model."""
    if joined := membership.read(home.db):
        with Coordinator(home, joined) as coordinator:
            _take_roster(home, _ask(home, coordinator, 0, _BRIEF_SECONDS).peers)


def _ask(home: Home, coordinator: Coordinator, revision: int, seconds: float) -> SyncResponse:
    """Call Sync, and keep for `status` what the coordinator said, or why it said nothing."""
    try:
        request = SyncRequest(revision=revision, version=_VERSION)
        state = coordinator.call("Membership/Sync", request, SyncResponse, seconds)
        if state.protocol != PROTOCOL:
            raise ProtocolError(version_mismatch(node=PROTOCOL, coordinator=state.protocol))
        if len(state.models) > limits.MAX_MODELS or len(state.peers) > limits.MAX_COHORT:
            raise ProtocolError("the coordinator lists more models or members than a federation may have")
        problem = following.follow(home, coordinator, state)
    except KPError as error:
        _note_problem(home, error)
        raise
    outlook = {
        "next_cycle": state.next_cycle[:40],
        "last_skipped": state.last_skipped[:300],
        "encoder": state.encoder[:80],
    }
    facts.write(home.db, "coordinator", outlook | {"reached_at": timestamp(), "problem": problem})
    return state


def _note_problem(home: Home, error: KPError) -> None:
    known, refused = facts.read(home.db, "coordinator") or {}, isinstance(error, AuthenticationError)
    # A revoked node stays revoked while the coordinator is out of reach.
    if known.get("problem") != str(error) and (refused or not known.get("refused")):
        facts.write(home.db, "coordinator", known | {"problem": str(error), "refused": refused})


def _take_roster(home: Home, roster: Sequence[Peer]) -> None:
    own = identity_of(home.keys.identity)
    others = [peer for peer in roster if peer.identity != own]
    listed = {peer.name: fingerprint(peer.identity) for peer in others}
    if len(set(listed.values())) < len(others) or any(len(name) > limits.MAX_NAME_LENGTH for name in listed):
        raise ProtocolError("the coordinator lists a name or a key twice, or an overlong name")
    predecessors = {}
    for peer in others:
        try:
            chain = verified_predecessors(peer.identity, peer.successions[: limits.MAX_SUCCESSIONS])
        except ProtocolError as error:
            log.warning("the new key of %s keeps no pin: %s", peer.name, error)
        else:
            predecessors[listed[peer.name]] = [fingerprint(key) for key in chain]
    with home.db.transaction():
        peers.replace_listed(home.db, listed)
        for successor, earlier in predecessors.items():
            peers.follow_rotation(home.db, earlier, successor)


def _verify(model: Model, name: str, encoder_id: str) -> None:
    if model.name != name or model.version >= 2**63:
        raise ProtocolError("its name or version is not the one listed")
    if model.encoder != encoder_id:
        raise ProtocolError("it needs another encoder than this node's")
    Shape(tuple(model.tools), model.encoder).decode(model.weights)
