"""The pool as its operator sees it, with who gave what."""

import json
from dataclasses import dataclass
from typing import Literal

from kp_runtime.database import Database


@dataclass(frozen=True)
class Listing:
    id: str
    origin: str
    state: Literal["shared", "quarantined", "removed"]
    name: str | None
    members: list[str]
    votes_for: int
    votes_against: int


def size(database: Database) -> int:
    """The entries in which a member has a part, whether or not they are quarantined."""
    return int(database.value("SELECT count(*) FROM pool_entries WHERE name IS NOT NULL"))


def listings(database: Database) -> list[Listing]:
    """Oldest change first. A withdrawn entry is listed only while it is blocked."""
    names = dict(database.execute("SELECT account, name FROM members WHERE account IS NOT NULL ORDER BY id"))
    rows = database.execute(
        """SELECT id, origin, coalesce(state, 'shared'), name,
               (SELECT json_group_array(account) FROM pool_parts WHERE entry = id),
               (SELECT count(*) FROM pool_votes WHERE subject = pool_entries.subject AND valid),
               (SELECT count(*) FROM pool_votes WHERE subject = pool_entries.subject AND NOT valid)
           FROM pool_entries LEFT JOIN pool_blocks USING (subject)
           WHERE name IS NOT NULL OR state IS NOT NULL ORDER BY change"""
    )
    return [
        Listing(id_, origin, state, name, sorted(names[account] for account in json.loads(accounts)), *votes)
        for id_, origin, state, name, accounts, *votes in rows
    ]
