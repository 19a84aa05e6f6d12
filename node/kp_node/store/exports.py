"""Stored units as JSON that another node can load without renewing a budget (promise 4).

Two nodes cannot share one account of what a conversation has spent. So an export gives the other node nothing
to spend, unless this one hands a whole budget over and keeps none.
"""

import json
from collections.abc import Iterator

from kp_node.base.keys import Keys
from kp_node.store.units import OWN, WIRE_FORM
from kp_runtime.database import Database

_CHOSEN = f"(:skill IS NULL OR skill = :skill) AND {OWN}"
# Another node would not know of an erased trace's label, nor of the traces that the export leaves out.
_MOVABLE = f"""id IN (SELECT privacy_unit FROM units WHERE {_CHOSEN}) AND spent = 0 AND epsilon > 0
    AND NOT EXISTS (SELECT 1 FROM restrictions WHERE privacy_unit = privacy_units.id)
    AND NOT EXISTS (SELECT 1 FROM units WHERE privacy_unit = privacy_units.id AND ({_CHOSEN}) IS NOT TRUE)"""


def give_up_budgets(db: Database, skill: str | None) -> dict[int, float]:
    """End this node's use of the conversations that are untouched, and return the ε that each had."""
    with db.transaction():
        budgets = dict(
            db.execute(f"SELECT id, epsilon FROM privacy_units WHERE {_MOVABLE}", {"skill": skill})
        )
        db.execute(f"UPDATE privacy_units SET epsilon = 0 WHERE {_MOVABLE}", {"skill": skill})
    return budgets


def export(
    db: Database, keys: Keys, skill: str | None = None, handed_over: dict[int, float] | None = None
) -> Iterator[str]:
    """Each unit's JSON, oldest first."""
    query = f"""SELECT {WIRE_FORM}, privacy_unit, (SELECT delta FROM privacy_units WHERE id = privacy_unit)
                FROM units JOIN bodies USING (seq) WHERE {_CHOSEN} ORDER BY seq"""
    for text, privacy_unit, delta in db.execute(query, {"skill": skill}):
        if privacy_unit is None:
            yield text
            continue
        budget = {
            "id": keys.privacy_unit_key("export", str(privacy_unit)).hex()[:24],
            "epsilon": (handed_over or {}).get(privacy_unit, 0),
            "delta": delta,
        }
        yield f'{text[:-1]},"x_budget":{json.dumps(budget, separators=(",", ":"))}}}'
