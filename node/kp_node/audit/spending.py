"""The budget's arithmetic: every privacy unit has spent just what the ledger charged it, within its ε."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from kp_node.audit.findings import Findings
from kp_node.audit.replay import Charges
from kp_node.boundary.budget import Roster
from kp_runtime.database import Database

_BEYOND_ANY_BUDGET = 2**61


def verify_spending(db: Database, charges: Mapping[str, Charges], findings: Findings, size: int) -> None:
    count = 1 + db.value(
        """SELECT max(coalesce((SELECT max(id) FROM privacy_units), 0),
                      coalesce((SELECT max(privacy_unit) FROM roster_units), 0))"""
    )
    charged, lifetime = np.zeros(count, np.int64), np.zeros(count, np.int64)
    first_entry = np.full(count, size + 1)
    by_id: dict[int, Charges] = {}
    for commitment, roster in charges.items():
        id_, members = _members(db, commitment, roster.units)
        if id_ is None:
            findings.fault(
                roster.entries[0], "the conversations that it commits to are not the ones on record"
            )
            continue
        by_id[id_], units = roster, np.array(members, np.int64)
        charged[units] += roster.totals[-1]
        lifetime[units] = np.maximum(lifetime[units], roster.lifetime)
        first_entry[units] = np.minimum(first_entry[units], roster.entries[0])
        if (charged[units] > lifetime[units]).any():
            findings.fault(roster.entries[0], "it takes a conversation past its ε")

    for unit, amount in _inherited(db, by_id).items():
        charged[unit] = min(int(charged[unit]) + amount, _BEYOND_ANY_BUDGET)
    spent = np.zeros(count, np.int64)
    for unit, amount in db.execute("SELECT id, spent FROM privacy_units WHERE spent != 0"):
        spent[unit] = amount
    for wrong, word in ((spent < charged, "less"), (spent > charged, "more")):
        if wrong.any():
            message = f"the budgets of {wrong.sum()} conversations show {word} than the ledger charged them"
            findings.fault(int(first_entry[wrong].min()), message)
    findings.facts["conversations_charged"] = int(np.count_nonzero(charged))


def _members(db: Database, commitment: str, expected: int) -> tuple[int | None, list[int]]:
    for id_, salt in db.execute(
        "SELECT id, salt FROM rosters WHERE commitment = ?", (commitment,)
    ).fetchall():
        units = dict(db.execute("SELECT privacy_unit, revision FROM roster_units WHERE roster = ?", (id_,)))
        if len(units) == expected and Roster(units, salt).commitment == commitment:
            return id_, list(units)
    return None, []


def _inherited(db: Database, rosters: Mapping[int, Charges]) -> dict[int, int]:
    """What merging, and traces that came back after erasure, added to each unit's own charges."""
    inherited: dict[int, int] = defaultdict(int)
    for entry, source, target in db.execute(
        "SELECT after_entry, source, target FROM spend_transfers ORDER BY number"
    ):
        held = db.execute("SELECT roster FROM roster_units WHERE privacy_unit = ?", (source,))
        own = sum(rosters[id_].until(entry) for (id_,) in held if id_ in rosters)
        inherited[target] += own + inherited[source]
    return inherited
