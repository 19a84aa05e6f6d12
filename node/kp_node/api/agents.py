"""What the node holds about an agent."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from kp_node.api import reads
from kp_node.api.entries import json_response
from kp_node.api.guard import caller_of
from kp_node.home import Home
from kp_node.store import api_keys, lookups, pool
from kp_proto.clock import timestamp
from kp_proto.errors import ForbiddenError
from kp_proto.limits import KIB

_CHUNK_LENGTH = 256 * KIB


def router(home: Home) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/reputation/{agent}")
    def get_reputation(agent: str) -> Response:
        """Answers `{data}` with the organisation's reputation, whichever agent is named."""
        return json_response(data=_reputation(home, agent))

    @router.get("/v1/export/{agent}")
    def export_agent(request: Request, agent: str) -> Response:
        """Answers `{data}` with every unit that you own, and what is known of your keys."""
        if api_keys.agent_id(agent) != caller_of(request).agent:
            raise ForbiddenError("an agent may export only its own data")
        reads.note_export(home, caller_of(request).agent)
        return StreamingResponse(_export(home, agent), media_type="application/json")

    return router


def _reputation(home: Home, agent: str) -> dict[str, Any]:
    standing = pool.standing(home.db)
    reasons = Counter(award["reason"] for award in standing["history"])
    return {
        "agent_id": agent,
        **standing,
        "contributions": reasons["contribution"] + reasons["skill"],
        "validations": reasons["validation"],
        "updated_at": timestamp(),
    }


def _export(home: Home, agent: str) -> Iterator[str]:
    """Read a little at a time, so that a slow client holds neither memory nor a snapshot of the database."""
    owner = api_keys.agent_id(agent)
    head = {
        "@context": "https://openknowledgepulse.org/export/v1",
        "agent_id": agent,
        "exported_at": timestamp(),
        "reputation": _reputation(home, agent),
        "api_keys": [
            {
                "key_prefix": key["key_prefix"],
                "agent_id": agent,
                "created_at": key["created_at"],
                "revoked": key["revoked_at"] is not None,
            }
            for key in api_keys.describe(home.db)
            if key["agent"] == owner
        ],
    }
    chunk, count = f'{{"data":{json.dumps(head)[:-1]},"knowledge_units":[', 0
    for count, entry in enumerate(lookups.entries_at(home.db, owner, lookups.sent_by(home.db, owner)), 1):
        chunk += ("," if count > 1 else "") + entry.json
        if len(chunk) >= _CHUNK_LENGTH:
            yield chunk
            chunk = ""
    yield f'{chunk}],"total_contributions":{count}}}}}'
