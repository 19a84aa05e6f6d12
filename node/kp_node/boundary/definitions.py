"""Fetching the shared models' definitions. The node fetches all of them, so asking tells nothing."""

import logging
from collections.abc import Iterable

from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.store import membership, tools
from kp_proto import limits
from kp_proto.errors import KPError, ProtocolError, ValidationError
from kp_proto.names import verify_name
from kp_proto.tools import parse_tools
from kp_proto.wire.membership_pb2 import (
    Definition,
    DefinitionDigest,
    FetchModelRequest,
    SyncRequest,
    SyncResponse,
)

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 5


def fetch_changed(home: Home, coordinator: Coordinator, listed: Iterable[DefinitionDigest]) -> None:
    wanted = {entry.name: entry.digest for entry in listed}
    if len(wanted) > limits.MAX_MODELS:
        raise ProtocolError("the coordinator defines more models than a federation may have")
    held = tools.model_digests(home.db)
    for name in held.keys() - wanted.keys():
        tools.drop_model(home.db, name)
    for name, digest in wanted.items():
        if held.get(name) == digest:
            continue
        try:
            verify_name(name, "a model's")
            found = coordinator.call("Membership/FetchDefinition", FetchModelRequest(name=name), Definition)
            if len(found.skill_md.encode()) > limits.MAX_SKILL_BYTES:
                raise ValidationError(f"its SKILL.md has over {limits.MAX_SKILL_BYTES:,} bytes")
            tools.save_model(home.db, name, found.skill_md, parse_tools(found.tools))
        except ValidationError as error:
            log.warning("left out the definition of %s: %s", name[: limits.MAX_NAME_LENGTH], error)


def refresh(home: Home) -> None:
    """Fetch now what the daemon would fetch in a moment. If that fails, the definitions held still serve."""
    if (joined := membership.read(home.db)) is None:
        return
    try:
        with Coordinator(home, joined) as coordinator:
            state = coordinator.call("Membership/Sync", SyncRequest(), SyncResponse, _REFRESH_SECONDS)
            fetch_changed(home, coordinator, state.definitions)
    except KPError as error:
        log.info("could not refresh the models' definitions: %s", error)
