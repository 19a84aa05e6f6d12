"""When each skill's patterns are released. It follows from the clock and the settings, never from traces."""

from datetime import UTC, datetime, timedelta

from kp_node.home import Home
from kp_proto.clock import timestamp


def note_release(home: Home, skill: str, now: datetime) -> None:
    home.db.execute(
        "INSERT INTO releases VALUES (?1, ?2, ?2) ON CONFLICT DO UPDATE SET last_at = ?2",
        (skill, timestamp(now)),
    )


def is_due(home: Home, skill: str, slot: datetime) -> bool:
    return slot >= _worthwhile_from(home, skill)


def next_release(home: Home, skill: str) -> str:
    earliest = max(datetime.now(UTC), _worthwhile_from(home, skill) - timedelta(seconds=1))
    return next(home.config.sharing.slots_after(earliest)).isoformat()


def _worthwhile_from(home: Home, skill: str) -> datetime:
    times = home.db.execute("SELECT first_at, last_at FROM releases WHERE skill = ?", (skill,)).fetchall()
    if not times:
        return datetime.fromtimestamp(0, UTC)
    return home.config.sharing.worthwhile_from(*map(datetime.fromisoformat, times[0]))
