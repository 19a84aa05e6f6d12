"""Finding and reading stored traces, patterns and procedures."""

import json

from starlette.responses import Response

from kp_node.console.visit import Routes, Visit
from kp_node.search import Query, search
from kp_node.store import journal, pool, procedures, units, votes

_UNITS_A_PAGE, _STEPS_A_PAGE = 25, 200


def find(visit: Visit) -> Response:
    type_ = visit.text("type") or "ReasoningTrace"
    query = Query(
        text=visit.text("q"),
        types=() if type_ == "any" else [type_],
        skill=visit.text("skill") or None,
        limit=_UNITS_A_PAGE,
        offset=visit.number("from") or 0,
    )
    found = search(visit.home, None, query)
    journal.record(
        visit.home.db, "units searched", query.skill or "every skill", {"shown": len(found.entries)}
    )
    return visit.page(
        "traces",
        query=query,
        type=type_,
        total=found.total,
        found=[(entry, json.loads(entry.json)) for entry in found.entries],
        skills=visit.home.skills().installed,
        pool_owner=pool.OWNER,
    )


def show(visit: Visit) -> Response:
    entry = units.get(visit.home.db, visit.fields.get("id", ""), None)
    journal.record(
        visit.home.db, "unit read", journal.pseudonym(visit.home.keys, entry.id), {"skill": entry.skill}
    )
    return visit.page(
        "unit",
        entry=entry,
        unit=json.loads(entry.json),
        pooled=entry.owner == pool.OWNER,
        votes=votes.on(visit.home.db, entry.id),
        versions=procedures.versions(visit.home.db, entry.id),
        first_step=visit.number("from") or 0,
        steps_a_page=_STEPS_A_PAGE,
    )


ROUTES: Routes = [("GET", "/traces", find), ("GET", "/traces/unit", show)]
