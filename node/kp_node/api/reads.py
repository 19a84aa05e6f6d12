"""Journalling that agents read stored units."""

import time
from functools import lru_cache

from kp_node.base import actors
from kp_node.home import Home
from kp_node.store import journal

_HOUR = 3600


def note_read(home: Home, agent: str) -> None:
    """An agent may search at every step, so only its first read in each hour is an entry."""
    _note_read(home, agent, int(time.time()) // _HOUR)


def note_export(home: Home, agent: str) -> None:
    with actors.acting_as(agent.removeprefix("kp:")):
        journal.record(home.db, "units exported", "its own", {})


@lru_cache(maxsize=4096)
def _note_read(home: Home, agent: str, _hour: int) -> None:
    with actors.acting_as(agent.removeprefix("kp:")):
        journal.record(home.db, "units searched", "what it may read", {"covers": "the rest of this hour"})
