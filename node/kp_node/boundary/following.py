"""Keeping up with a coordinator that changes its host name, its authority or its witness key.

Each is announced over a connection that the authority the node holds has vouched for.
"""

import re
from dataclasses import replace

from kp_node.boundary.enrolment import as_pem
from kp_node.boundary.probe import probe
from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.store import journal, membership
from kp_node.store.membership import Membership
from kp_proto.errors import ProtocolError, UnreachableError, ValidationError
from kp_proto.identity import fingerprint
from kp_proto.limits import MAX_WITNESS_KEYS
from kp_proto.wire.membership_pb2 import SyncResponse

_HOST = re.compile(r"(?=.{1,253}$)([a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*|([0-9a-f]*:){2}[0-9a-f:.]*)")


def follow(home: Home, coordinator: Coordinator, state: SyncResponse) -> str | None:
    """Take up what has changed. Returns why the node could not move to a new host, if it could not."""
    joined = coordinator.membership
    if state.authorities:
        if len(state.authorities) > 2 or len(state.witness) != 32:
            raise ProtocolError("the coordinator's list of its own keys is malformed")
        authority = b"".join(map(as_pem, state.authorities))
        if (authority, state.witness) != (joined.authority, joined.witness):
            if len({state.witness, *membership.witness_keys(home.db)}) > MAX_WITNESS_KEYS:
                raise ProtocolError(f"the coordinator has had more than {MAX_WITNESS_KEYS} witness keys")
            joined = coordinator.membership = replace(joined, authority=authority, witness=state.witness)
            keys = {"authorities": joined.authority_fingerprints, "witness": fingerprint(joined.witness)}
            with home.db.transaction():
                membership.update(home.db, authority=authority, witness=state.witness)
                journal.record(home.db, "coordinator keys changed", joined.rpc_address, keys)
    if state.host not in ("", joined.host):
        try:
            coordinator.membership = move(home, replace(joined, host=state.host))
        except (UnreachableError, ValidationError) as error:
            return f"the coordinator has a new host name, but {error}"
    return None


def move(home: Home, moved: Membership) -> Membership:
    """Dial another address from now on, if the same coordinator answers there on both ports."""
    if not _HOST.fullmatch(moved.host):
        raise ValidationError("a host is a DNS name in ASCII or an IP address, with no scheme or port")
    for port in (moved.rpc_port, moved.fleet_port):
        if found := probe(home, moved, port):
            raise UnreachableError(f"this node's coordinator does not answer at {moved.host}: {found.cause}")
    with home.db.transaction():
        membership.update(home.db, host=moved.host, rpc_port=moved.rpc_port, fleet_port=moved.fleet_port)
        journal.record(home.db, "coordinator moved", moved.rpc_address, {})
    return moved
