"""What each skill can still bring to a cycle or a release."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from kp_node.base.policy import Policy
from kp_node.boundary.accounting import lifetime_rho
from kp_node.boundary.budget import Channel
from kp_runtime.database import Database

_BLOCK = 4096  # as in the trigger that keeps `budget_stamps`
_REMAINDER = 10_000  # dividing a budget among rounds leaves less than this part of it, which buys nothing


class Remaining(NamedTuple):
    """Counts of conversations that the gate would let take part."""

    untouched: int
    partly_spent: int


class _Tally(NamedTuple):
    channel: Channel
    rho: int
    stamps: dict[int, int]
    newest: int
    blocks: dict[int, tuple[int, int]]


_tallies: WeakKeyDictionary[Database, dict[str, _Tally]] = WeakKeyDictionary()


def remaining(db: Database, skill: str, policy: Policy) -> Remaining:
    if not (policy.sends_gradients or policy.sends_patterns):
        return Remaining(0, 0)
    channel = Channel.GRADIENT if policy.sends_gradients else Channel.PATTERN
    rho = max(1, lifetime_rho(policy.epsilon, policy.delta) // _REMAINDER)
    with db.snapshot():
        tally = _tallies.setdefault(db, {})
        tally[skill] = counted = _count(db, skill, channel, rho, tally.get(skill))
    return Remaining(*map(sum, zip((0, 0), *counted.blocks.values(), strict=True)))


def _count(db: Database, skill: str, channel: Channel, rho: int, last: _Tally | None) -> _Tally:
    """Only the blocks of budgets that have changed, or gained a trace, since the last count are read."""
    stamps = dict(db.execute("SELECT block, stamp FROM budget_stamps").fetchall())
    newest = db.value("SELECT coalesce(max(seq), 0) FROM units")
    blocks = {}
    if last and (last.channel, last.rho) == (channel, rho):
        query = f"SELECT DISTINCT privacy_unit / {_BLOCK} FROM units WHERE seq > ?"
        stale = {block for (block,) in db.execute(query, (last.newest,))}
        stale |= {block for block, _ in stamps.items() ^ last.stamps.items()}
        blocks = {block: counts for block, counts in last.blocks.items() if block not in stale}
    db.sql.register_function(lifetime_rho, deterministic=True)
    for block in range(db.value(f"SELECT coalesce(max(id), 0) / {_BLOCK} FROM privacy_units") + 1):
        if block not in blocks:
            [blocks[block]] = db.execute(
                f"""SELECT count(*) FILTER (WHERE spent = 0), count(*) FILTER (WHERE spent > 0)
                    FROM privacy_units WHERE id >= :first AND id < :first + {_BLOCK}
                    AND merged_into IS NULL AND {channel.value}""",
                {"skill": skill, "rho": rho, "first": block * _BLOCK},
            ).fetchall()
    return _Tally(channel, rho, stamps, newest, blocks)
