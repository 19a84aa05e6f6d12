"""Records that name no conversation, joined where one is word for word the beginning of another.

A chain holds one record of each length, so a record is never shared by two conversations that only open
alike. Which of two identical records a chain takes makes no difference to what is learned from it, since
only its longest is read. It would make a difference to labels, so a record's label holds for every
conversation that may continue it.
"""

import json
from collections.abc import Iterator

from kp_node.store import privacy_units
from kp_node.store.histories import PATH_STEP, History
from kp_node.store.privacy_units import IN_USE
from kp_proto.levels import Label
from kp_runtime.database import Database

_PAST_ANY_STEP = b"\xff" * (PATH_STEP + 1)
_LONGER = "path > :path AND path < :end"
# Calls with other ids show another conversation. An agent has no hold over the records of another agent.
_COMPATIBLE = "coalesce(first_call = :first_call, 1) AND coalesce(sender = :sender, 1)"
_WITH_UNITS = "histories JOIN privacy_units ON id = chain"


def add(db: Database, privacy_unit: int, history: History, sender: bytes | None, label: Label | None) -> int:
    """Put the only record of a new privacy unit into a chain. Returns the privacy unit that it then has."""
    values = {
        "path": history.path,
        "end": history.path + _PAST_ANY_STEP,
        "first_call": next(iter(history.quoted), None),
        "sender": sender,
    }
    chain, is_last = privacy_unit, True
    if history.is_greeting:
        is_last, label = False, None
    else:
        shorter = [values | {"path": path} for path in _beginnings(db, history.path)]
        if (found := _missing_from(db, values)) is not None:
            chain, is_last = found, False
        else:
            chain = next(filter(None, (_continue(db, each) for each in shorter)), privacy_unit)
        if chain != privacy_unit:
            in_use = db.value(f"SELECT {IN_USE} FROM privacy_units WHERE id = ?", (chain,))
            privacy_unit = privacy_units.merge(db, (in_use, privacy_unit))
        for each in shorter:
            query = f"""SELECT DISTINCT level, visibility FROM histories
                        WHERE path = :path AND level NOT NULL AND {_COMPATIBLE}"""
            for inherited in db.execute(query, each).fetchall():
                privacy_units.restrict(db, privacy_unit, Label(*inherited))
    if label:
        query = f"SELECT DISTINCT {IN_USE} FROM {_WITH_UNITS} WHERE {_LONGER} AND {_COMPATIBLE}"
        for (longer,) in db.execute(query, values).fetchall():
            privacy_units.restrict(db, longer, label)
    db.execute(
        "INSERT INTO histories VALUES (?, ?, ?, ?, ?, ?, ?)",
        (history.path, chain, is_last, values["first_call"], sender, *(label or (None, None))),
    )
    return privacy_unit


def possible_continuations(db: Database, among: list[int]) -> set[int]:
    """The other privacy units with a record that begins with the longest record of one of these."""
    longest = f"""SELECT path, first_call, sender, max(length(path)) AS length FROM {_WITH_UNITS}
                  WHERE {IN_USE} IN (SELECT value FROM json_each(?)) GROUP BY chain"""
    longer = f"SELECT DISTINCT {IN_USE} FROM {_WITH_UNITS} WHERE {_LONGER} AND {_COMPATIBLE}"
    rows = db.rows(longest, (json.dumps(among),))
    found = (db.execute(longer, row | {"end": row["path"] + _PAST_ANY_STEP}) for row in rows)
    return {other for cursor in found for (other,) in cursor} - set(among)


def _beginnings(db: Database, path: bytes) -> Iterator[bytes]:
    """The stored paths that this one begins with, longest first. Each sorts before it."""
    query, bound = "SELECT max(path) FROM histories WHERE path < ?", path
    while found := db.value(query, (bound,)):
        if path.startswith(found):
            yield (bound := found)
            continue
        shared = 0
        while path[shared : shared + PATH_STEP] == found[shared : shared + PATH_STEP]:
            shared += PATH_STEP
        if not shared:
            return
        bound = path[:shared] + b"\0"


def _missing_from(db: Database, values: dict[str, bytes | None]) -> int | None:
    """A chain that goes on from this record, and has none of its length."""
    found: int | None = db.value(
        f"""SELECT chain FROM histories AS longer WHERE {_LONGER} AND is_last AND {_COMPATIBLE}
            AND NOT EXISTS (SELECT 1 FROM histories WHERE path = :path AND chain = longer.chain) LIMIT 1""",
        values,
    )
    return found


def _continue(db: Database, values: dict[str, bytes | None]) -> int | None:
    """The oldest chain that ends at this path, which no longer ends there."""
    found: int | None = db.value(
        f"""UPDATE histories SET is_last = 0 WHERE path = :path AND chain = (
                SELECT chain FROM histories WHERE path = :path AND is_last AND {_COMPATIBLE} LIMIT 1)
            RETURNING chain""",
        values,
    )
    return found
