"""Which privacy units may take part in a message, and what they are charged for it.

Whether a unit may take part depends on that unit alone: its own traces' levels and its own spend.
"""

import hashlib
import json
import secrets
from collections import Counter
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from kp_node.boundary.accounting import lifetime_rho
from kp_proto.errors import KPError
from kp_runtime.database import Database

# A conversation is as strict as its strictest trace, under any skill, and even once that is erased.
_TRACES = "SELECT 1 FROM units INDEXED BY units_by_privacy_unit WHERE privacy_unit = privacy_units.id"
_CLOSED = "('private' IN (privacy_level, visibility) OR (privacy_level, visibility) = ('aggregated', 'org'))"
_AFFORDS = "spent + :rho <= lifetime_rho(epsilon, delta)"


class Channel(Enum):
    """A way for traces to shape a message, and the condition on which a privacy unit may use it."""

    GRADIENT = f"""{_AFFORDS} AND 'private' NOT IN (erased_level, erased_visibility)
        AND EXISTS ({_TRACES} AND privacy_level = 'federated' AND skill = :skill)
        AND NOT EXISTS ({_TRACES} AND {_CLOSED})"""
    PATTERN = f"""{_AFFORDS} AND spent = 0 AND (erased_level, erased_visibility) = ('aggregated', 'network')
        AND EXISTS ({_TRACES} AND skill = :skill)
        AND NOT EXISTS ({_TRACES} AND (privacy_level, visibility) != ('aggregated', 'network'))"""


class StaleError(KPError):
    """Something changed between making a message and charging for it. Nothing was charged or sent."""

    code = "STALE"


class RolledBackError(KPError):
    code = "ROLLED_BACK"


@dataclass(frozen=True)
class Roster:
    """The privacy units behind a message: each one's id, and its revision when it was read."""

    units: Mapping[int, int]
    salt: bytes = field(default_factory=lambda: secrets.token_bytes(16))

    @cached_property
    def commitment(self) -> str:
        ids = b"".join(unit.to_bytes(8, "big") for unit in sorted(self.units))
        return hashlib.sha256(self.salt + ids).hexdigest()

    def among(self, conversations: Container[int]) -> "Roster":
        return Roster({unit: revision for unit, revision in self.units.items() if unit in conversations})

    def within(self, other: "Roster") -> "Roster":
        """The units that are in both, unchanged."""
        return Roster(dict(self.units.items() & other.units.items()))


def eligible(
    db: Database, channel: Channel, skill: str, rho: int, among: Collection[int] | None = None
) -> Roster:
    """The conversations of a skill that may use the channel, and can pay for it."""
    db.sql.register_function(lifetime_rho, deterministic=True)
    candidates = (
        "privacy_unit FROM units WHERE skill = :skill" if among is None else "value FROM json_each(:among)"
    )
    query = f"""SELECT id, revision FROM privacy_units
                WHERE id IN (SELECT {candidates}) AND {channel.value} ORDER BY id"""
    values = {"skill": skill, "rho": rho, "among": json.dumps(list(among or ()))}
    return Roster(dict(db.execute(query, values).fetchall()))


def closed_to_patterns(db: Database, skill: str, eligible: Roster) -> Counter[str]:
    """Why each of a skill's other conversations is left out of a release."""
    rows = db.execute(
        """SELECT privacy_unit, min(privacy_level = 'aggregated' AND erased_level = 'aggregated'),
                  min(visibility = 'network' AND erased_visibility = 'network')
           FROM units JOIN privacy_units ON privacy_units.id = privacy_unit
           WHERE privacy_unit IN (SELECT privacy_unit FROM units WHERE skill = ?) GROUP BY 1""",
        (skill,),
    )
    return Counter(
        "level" if not aggregated else "visibility" if not network else "budget"
        for conversation, aggregated, network in rows
        if conversation not in eligible.units
    )


def charge(db: Database, roster: Roster, channel: Channel, skill: str, rho: int) -> None:
    """Charge every unit of the roster, inside the gate's transaction, unless one may no longer take part."""
    db.sql.register_function(lifetime_rho, deterministic=True)
    saved = _save(db, roster)
    db.execute("UPDATE rosters SET charged = charged + ? WHERE id = ?", (rho, saved))
    charged = db.execute(
        f"""UPDATE privacy_units SET spent = spent + :rho
            WHERE (id, revision) IN (SELECT privacy_unit, revision FROM roster_units WHERE roster = :roster)
            AND {channel.value}""",
        {"roster": saved, "skill": skill, "rho": rho},
    ).rowcount
    if charged != len(roster.units):
        raise StaleError("a unit was tightened, changed, erased or spent since it was read")


def _save(db: Database, roster: Roster) -> int:
    saved: int | None = db.value("SELECT id FROM rosters WHERE commitment = ?", (roster.commitment,))
    if saved is not None:
        return saved
    new: int = db.value(
        "INSERT INTO rosters (commitment, salt) VALUES (?, ?) RETURNING id", (roster.commitment, roster.salt)
    )
    rows = ((new, unit, revision) for unit, revision in roster.units.items())
    db.sql.conn.executemany("INSERT INTO roster_units VALUES (?, ?, ?)", rows)
    if db.value(
        """SELECT 1 FROM roster_units AS listed JOIN privacy_units AS unit ON unit.id = listed.privacy_unit
           WHERE listed.roster = ? AND unit.spent < (
               SELECT sum(charged) FROM roster_units JOIN rosters ON rosters.id = roster
               WHERE privacy_unit = unit.id)""",
        (new,),
    ):
        raise RolledBackError("a conversation's budget shows less than it was charged")
    return new
