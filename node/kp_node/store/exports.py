"""Stored units as JSON that another node can load without renewing a budget (promise 4).

Two nodes cannot share one account of what a conversation has spent. So an export gives the other node nothing
to spend, unless this one hands a whole budget over and keeps none.
"""

from collections.abc import Iterator, Mapping

from kp_node.base.keys import Keys
from kp_node.store.units import OWN, WIRE_FORM
from kp_proto.units import ExportedBudget
from kp_runtime.database import Database

_NOTHING = ExportedBudget(epsilon=0)
_CHOSEN = f"(:skill IS NULL OR skill = :skill) AND {OWN}"
# Another node would not know of an erased trace's label, nor of the traces that the export leaves out.
_MOVABLE = f"""id IN (SELECT privacy_unit FROM units WHERE {_CHOSEN}) AND spent = 0 AND epsilon > 0
    AND NOT EXISTS (SELECT 1 FROM restrictions WHERE privacy_unit = privacy_units.id)
    AND NOT EXISTS (SELECT 1 FROM units WHERE privacy_unit = privacy_units.id AND ({_CHOSEN}) IS NOT TRUE)"""


Budgets = Mapping[int, ExportedBudget]


def give_up_budgets(db: Database, keys: Keys, skill: str | None) -> Budgets:
    """End this node's use of the conversations that are untouched, and return what each had."""
    with db.transaction():
        query = f"SELECT id, epsilon, delta FROM privacy_units WHERE {_MOVABLE}"
        movable = db.execute(query, {"skill": skill}).fetchall()
        db.execute(f"UPDATE privacy_units SET epsilon = 0 WHERE {_MOVABLE}", {"skill": skill})
    return {
        id_: ExportedBudget(epsilon=epsilon, delta=delta, id=keys.privacy_unit_key("export", str(id_)).hex())
        for id_, epsilon, delta in movable
    }


def export(db: Database, skill: str | None = None, handed_over: Budgets | None = None) -> Iterator[str]:
    """Each unit's JSON, oldest first."""
    query = (
        f"SELECT {WIRE_FORM}, privacy_unit FROM units JOIN bodies USING (seq) WHERE {_CHOSEN} ORDER BY seq"
    )
    for text, privacy_unit in db.execute(query, {"skill": skill}):
        if privacy_unit is None:
            yield text
        else:
            budget = (handed_over or {}).get(privacy_unit, _NOTHING)
            yield f'{text[:-1]},"x_budget":{budget.model_dump_json(exclude_none=True)}}}'
