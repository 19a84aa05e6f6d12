"""The ledger's entries, and what they cost. Reading never fails on a damaged entry, and never skips one."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, Field

from kp_node.boundary.accounting import CONVERSION_SHARE, RHO_UNIT, epsilon_of
from kp_proto import limits
from kp_proto.errors import NotFoundError
from kp_runtime.database import Database

Entry = dict[str, Any]

UNREADABLE = "unreadable"
"""The kind that stands in for a damaged entry's."""

# Merged budgets add up without limit, and OpenDP overflows on a large ρ. There the textbook bound is used.
_HIGHEST_CONVERTED = 100

_Count = Annotated[int, Field(ge=0, lt=2**62, strict=True)]


class Charge(BaseModel):
    rho: _Count
    units: _Count


class ChargedUnder(BaseModel):
    epsilon: float
    delta: float = Field(ge=limits.MIN_DELTA, le=limits.MAX_DELTA)


class EntryFields(BaseModel):
    """The fields of an entry that are shown to people, with their types checked."""

    time: str
    kind: str
    size: _Count
    sha256: str
    destination: str | None = None
    skill: str | None = None
    policy: ChargedUnder | None = None
    charge: Charge | None = None
    cycle: str | None = None
    round: int | None = None
    rounds: int | None = None
    patterns: int | None = None
    entry: str | None = None
    valid: bool | None = None
    reason: str | None = None
    provider: str | None = None
    model: str | None = None
    on_premises: bool | None = None


@dataclass
class Total:
    kind: str
    skill: str | None
    entries: int = 0
    size: int = 0
    last_at: str = ""


def record_of(text: bytes) -> EntryFields:
    try:
        return EntryFields.model_validate_json(text)
    except ValueError:
        return EntryFields(time="", kind=UNREADABLE, size=0, sha256="")


def entry_of(number: int, text: bytes) -> Entry:
    """The entry itself, or a stand-in that holds what is left of it."""
    if record_of(text).kind == UNREADABLE:
        return {"number": number, "kind": UNREADABLE, "text": text.decode(errors="replace")}
    entry: Entry = json.loads(text)
    return entry


def read_all(db: Database) -> Iterator[Entry]:
    for number, text in db.execute("SELECT number, CAST(entry AS BLOB) FROM ledger ORDER BY number"):
        yield entry_of(number, text)


def read(db: Database, number: int) -> tuple[Entry, bytes | None]:
    """An entry, and its exact bytes if they are still kept."""
    query = """SELECT CAST(entry AS BLOB), body FROM ledger LEFT JOIN ledger_bytes USING (number)
               WHERE number = ?"""
    found = db.execute(query, (number,)).fetchall() if abs(number) < 2**63 else []
    if not found:
        raise NotFoundError(f"the ledger has no entry {number}: see `kp-node audit log`")
    return entry_of(number, found[0][0]), found[0][1]


def totals(db: Database) -> list[Total]:
    """How much has been listed, by kind and skill."""
    return [
        Total(*row)
        for row in db.execute(
            """SELECT coalesce(route ->> 0, ?), route ->> 1, sum(entries), CAST(sum(size) AS INTEGER),
                      coalesce(max(last_at), '')
               FROM ledger_totals WHERE json_valid(route) GROUP BY 1, 2 ORDER BY 1, 2""",
            (UNREADABLE,),
        )
    ]


def poll_counts(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT kind, sum(count) FROM polls GROUP BY kind").fetchall())


def epsilon_spent(db: Database) -> dict[str, float]:
    """For each skill, the most that any one of its privacy units has spent, erased ones included."""
    spent: dict[str, float] = {}
    for skill, delta, rho in db.execute(
        """SELECT skill, delta, spent FROM highest_spend
           UNION ALL
           SELECT skill, delta, max(spent)
           FROM privacy_units CROSS JOIN units ON privacy_unit = privacy_units.id
           WHERE privacy_units.id IN (SELECT target FROM spend_transfers) AND spent > 0 AND skill IS NOT NULL
           GROUP BY 1, 2"""
    ).fetchall():
        spent[skill] = max(spent.get(skill, 0), epsilon(rho, delta))
    return spent


@lru_cache(maxsize=4096)
def epsilon(rho: int, delta: float) -> float:
    if rho * RHO_UNIT > _HIGHEST_CONVERTED:
        return round(rho * RHO_UNIT + 2 * math.sqrt(rho * RHO_UNIT * -math.log(delta * CONVERSION_SHARE)), 6)
    return round(epsilon_of(rho, delta), 6)
