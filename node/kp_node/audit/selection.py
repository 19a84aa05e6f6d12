"""Finding the entries that match a filter. One so damaged that it has no kind matches every filter."""

import heapq
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from kp_node.audit.entries import UNREADABLE, EntryFields
from kp_node.audit.states import Evidence, Listing
from kp_node.boundary import ledger
from kp_runtime.database import Database

_BLOCK = 1024  # as in the index ledger_by_time
_FIRST, _LAST = -(2**63), 2**63 - 1


@dataclass(frozen=True)
class Filter:
    since: str | None = None
    until: str | None = None
    """Exclusive. Both are written as `kp_proto.clock.timestamp` writes them."""
    skill: str | None = None
    kind: str | None = None
    destination: str | None = None
    """Any part of the address, in any letter case."""
    cycle: str | None = None

    def matches(self, record: EntryFields) -> bool:
        return record.kind == UNREADABLE or (
            self.takes_route(record.kind, record.skill, record.destination)
            and (not self.since or record.time >= self.since)
            and (not self.until or record.time < self.until)
            and (not self.cycle or record.cycle == self.cycle)
        )

    def takes_route(self, kind: object, skill: object, destination: object) -> bool:
        return (
            (not self.kind or kind == self.kind)
            and (not self.skill or skill == self.skill)
            and (not self.destination or self.destination.lower() in str(destination or "").lower())
        )


def listings(db: Database, wanted: Filter) -> Iterator[Listing]:
    """Every matching entry, oldest first."""
    evidence = Evidence(db)
    for batch in batches(db, wanted):
        yield from (listing for listing in evidence.listings(batch) if wanted.matches(listing.record))


def batches(db: Database, wanted: Filter) -> Iterator[list[int]]:
    numbers = candidates(db, wanted)
    while batch := list(islice(numbers, _BLOCK)):
        yield batch


def candidates(
    db: Database, wanted: Filter, *, newest_first: bool = False, before: int | None = None
) -> Iterator[int]:
    """The numbers of the matching entries, with a few more that `Filter.matches` has yet to rule out."""
    end = _LAST if before is None else max(_FIRST, min(before - 1, _LAST))

    def scan(condition: str, *values: object, first: int = _FIRST, last: int = _LAST) -> Iterator[int]:
        query = f"""SELECT number FROM ledger WHERE {condition} AND number BETWEEN ? AND ?
                    ORDER BY number {"DESC" if newest_first else "ASC"}"""
        return (number for (number,) in db.execute(query, (*values, first, min(last, end))))

    if wanted == Filter():
        return scan("TRUE")
    if wanted.cycle:
        return scan("cycle = ?", wanted.cycle)
    period = (wanted.since or "", wanted.until or "~") if wanted.since or wanted.until else ()
    timely = "AND listed_at >= ? AND listed_at < ?" if period else ""
    first, last = _span(db, *period) if period else (_FIRST, _LAST)
    scans = []
    for route in _routes(db):
        kind, skill, destination = json.loads(route.decode(errors="replace"))
        if not isinstance(kind, str):
            scans.append(scan("route = CAST(? AS TEXT)", route))
        elif wanted.takes_route(kind, skill, destination):
            scans.append(scan(f"route = CAST(? AS TEXT) {timely}", route, *period, first=first, last=last))
    return iter(heapq.merge(*scans, reverse=newest_first))


def _routes(db: Database) -> Iterator[bytes]:
    """Each kind, skill and destination that occur together. They come from the index, not from a summary."""
    query = "SELECT CAST(route AS BLOB) FROM ledger WHERE route > CAST(? AS TEXT) ORDER BY route LIMIT 1"
    route = b""
    while route := db.value(query, (route,)):
        yield route


def _span(db: Database, since: str, until: str) -> tuple[int, int]:
    """The first and the last number between which every entry of the period lies."""
    first, last = db.execute(
        f"""WITH RECURSIVE blocks (block) AS (
                SELECT min(number) / {_BLOCK} FROM ledger
                UNION ALL
                SELECT (SELECT min(number) FROM ledger WHERE number >= (block + 1) * {_BLOCK}) / {_BLOCK}
                FROM blocks WHERE block < :size / {_BLOCK})
            SELECT min(block), max(block) FROM blocks WHERE EXISTS (
                SELECT 1 FROM ledger
                WHERE number / {_BLOCK} = block AND listed_at >= :since AND listed_at < :until)""",
        {"size": ledger.size(db), "since": since, "until": until},
    ).fetchone()
    return (1, 0) if first is None else (first * _BLOCK, (last + 1) * _BLOCK - 1)
