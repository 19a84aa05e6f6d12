"""Erasing units, and everything that was derived from them. Hashes in the ledger, and budgets, stay."""

import logging
from datetime import timedelta
from typing import Unpack

from kp_node.home import Home
from kp_node.search import blocks
from kp_node.store import erasing, expiry, journal, novelty, reserve, residue, spans
from kp_node.store.batches import Pace, by_size
from kp_node.store.selection import Selection, kind_of
from kp_runtime import drafts

log = logging.getLogger(__name__)

_UNITS_ON_A_FULL_DISK = 4


def forget(home: Home, **selection: Unpack[Selection]) -> int:
    """Erase the selected units for good, and return how many there were."""
    count = delete(home, **selection)
    finish(home)
    return count


def delete(home: Home, **selection: Unpack[Selection]) -> int:
    """Take the selected units out of every answer. `finish` wipes what they leave in the files."""
    db, keys, kind = home.db, home.keys, kind_of(selection)
    disk_is_full = reserve.release_if_short(home.path)
    with db.transaction():
        # Spans go first, so that none becomes a unit after the units are chosen.
        waiting = spans.erase_waiting(db, keys, selection)
        written = erasing.erase_what_an_agent_wrote(db, selection.get("agent")) if kind == "agent" else 0
        if erasing.erase_outcomes(db, keys, selection) + waiting + written:
            residue.queue_wipe(db)
            journal.record(db, "erased", kind, {"units": 0, "spans": waiting})
    sizes, total, pace = erasing.matching(db, keys, selection), 0, Pace()
    for seqs in by_size(sizes, _UNITS_ON_A_FULL_DISK) if disk_is_full else by_size(sizes):
        with pace.step(), db.transaction():
            count, messages = erasing.erase_units(db, keys, seqs)
            journal.record(db, "erased", kind, {"units": count, "messages": messages})
        total += count
        if disk_is_full:
            residue.return_free_pages(db)
    return total


def apply_retention(home: Home, clock: expiry.Clock | None = None) -> int:
    """Erase what has been stored for longer than node.toml allows, and finish any interrupted erasure."""
    days = home.config.retention.days
    # The clock is read even with no retention, so that one set later knows for how long the daemon has run.
    cutoff = (clock or expiry.Clock(home.db, "units")).cutoff(timedelta(days=days or 0))
    if days is None:
        finish(home)
        return 0
    if leap := expiry.doubted_leap(home.db):
        log.warning("the clock leapt %s ahead, so units expire that much later: see `kp-node doctor`", leap)
    return forget(home, before=cutoff)


def finish(home: Home) -> None:
    """Clear this process's memory and the home's files of whatever any process has erased."""
    drop_cached(home)
    drafts.delete_abandoned(home.path)
    if obstacle := residue.wipe(home.db):
        log.warning("erased text may remain in the files: %s", obstacle)
    reserve.keep(home.db.path)


def drop_cached(home: Home) -> None:
    """Let go of the vectors of units that another process has erased. It is cheap enough to call often."""
    novelty.drop_stale(home.db)
    blocks.drop_stale(home.db)
