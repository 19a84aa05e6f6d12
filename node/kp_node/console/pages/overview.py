"""What the node holds, what crossed the boundary, and what needs the operator."""

from collections import Counter

from starlette.responses import Response

from kp_node.admin.status import node_status
from kp_node.audit import entries, lines
from kp_node.audit.selection import Filter
from kp_node.console.visit import Routes, Visit
from kp_node.store import census, facts

_RECENT_LINES = 5


def show(visit: Visit) -> Response:
    db = visit.home.db
    messages, sizes = Counter[str](), Counter[str]()
    for total in entries.totals(db):
        messages[total.kind] += total.entries
        sizes[total.kind] += total.size
    return visit.page(
        "overview",
        status=node_status(visit.home),
        traces=sum(census.traces(db).values(), Counter[str]()),
        authored=census.authored(db),
        messages=messages,
        sizes=sizes,
        polls=sum(entries.poll_counts(db).values()),
        recent=lines.page(db, Filter(), limit=_RECENT_LINES).lines,
        verification=facts.read(db, "verification"),
    )


ROUTES: Routes = [("GET", "", show)]
