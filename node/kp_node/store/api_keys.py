"""The keys that the operator issues to agents. Only their hashes are kept."""

import hashlib
import re
import secrets
from typing import Any

from kp_node.store import journal
from kp_proto.clock import timestamp
from kp_proto.errors import NotFoundError, ValidationError
from kp_proto.limits import MAX_NAME_LENGTH
from kp_runtime.database import Database

_AGENT = "kp:agent:"
_AGENT_NAME = re.compile(rf"\w[\w.@:-]{{0,{MAX_NAME_LENGTH - 1}}}")
_PREFIX_LENGTH = len("kp_") + 8


def agent_id(name: str) -> str:
    """An agent's id, from its name or its id."""
    return _AGENT + name.removeprefix(_AGENT)


def prefix_of(key: str) -> str:
    return key[:_PREFIX_LENGTH]


def create(db: Database, agent: str, skill: str | None = None) -> str:
    """Issue a key. This is the only time that it can be read."""
    if not _AGENT_NAME.fullmatch(agent.removeprefix(_AGENT)):
        raise ValidationError(
            f"{agent!r} cannot name an agent: use up to {MAX_NAME_LENGTH} letters, digits and . _ - @ :"
        )
    key = f"kp_{secrets.token_hex(32)}"
    with db.transaction():
        db.execute(
            "INSERT INTO api_keys VALUES (?, ?, ?, ?, ?, NULL)",
            (_digest(key), prefix_of(key), agent_id(agent), skill, timestamp()),
        )
        journal.record(db, "key created", prefix_of(key), {"agent": agent_id(agent), "skill": skill})
    return key


def holder(db: Database, key: str) -> tuple[str, str | None] | None:
    """The agent and skill of a key that is in force."""
    query = "SELECT agent, skill FROM api_keys WHERE digest = ? AND revoked_at IS NULL"
    return next(iter(db.execute(query, (_digest(key),)).fetchall()), None)


def describe(db: Database) -> list[dict[str, Any]]:
    return db.rows(
        "SELECT prefix AS key_prefix, agent, skill, created_at, revoked_at FROM api_keys ORDER BY created_at"
    )


def revoke(db: Database, name: str) -> list[str]:
    """Revoke a key, given whole or by its prefix, or all of an agent's. Returns their prefixes."""
    with db.transaction():
        rows = db.execute(
            """UPDATE api_keys SET revoked_at = coalesce(revoked_at, ?)
               WHERE prefix = ? OR digest = ? OR agent = ? RETURNING prefix""",
            (timestamp(), name, _digest(name), agent_id(name)),
        ).fetchall()
        if not rows:
            raise NotFoundError("no key or agent has that name: see `kp-node keys list`")
        for (prefix,) in rows:
            journal.record(db, "key revoked", prefix, {})
    return [prefix for (prefix,) in rows]


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
