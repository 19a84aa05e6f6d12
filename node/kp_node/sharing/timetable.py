"""When each skill's patterns are released. It follows from the clock and the settings, never from traces."""

from datetime import UTC, datetime, timedelta

from kp_node.home import Home
from kp_node.store import facts, releases
from kp_proto.clock import timestamp


def note_release(home: Home, skill: str, now: datetime) -> None:
    releases.note(home.db, skill, timestamp(now))


def is_due(home: Home, skill: str, slot: datetime) -> bool:
    return slot >= _worthwhile_from(home, skill)


def next_slot(home: Home) -> datetime:
    """When approved texts leave. They cost no budget, so they use every slot, even a missed one."""
    served = facts.read(home.db, "last_slot")
    return next(
        home.config.sharing.slots_after(datetime.fromisoformat(served) if served else datetime.now(UTC))
    )


def next_release(home: Home, skill: str) -> str:
    earliest = max(datetime.now(UTC), _worthwhile_from(home, skill) - timedelta(seconds=1))
    return next(home.config.sharing.slots_after(earliest)).isoformat()


def _worthwhile_from(home: Home, skill: str) -> datetime:
    times = releases.first_and_last(home.db, skill)
    if not times:
        return datetime.fromtimestamp(0, UTC)
    return home.config.sharing.worthwhile_from(*map(datetime.fromisoformat, times))
