"""What the node holds, what crossed the boundary, and what needs the operator."""

from collections import Counter

from starlette.responses import Response

from kp_node.admin.status import node_status, sharing_readiness
from kp_node.audit import entries, lines
from kp_node.audit.selection import Filter
from kp_node.audit.states import Evidence
from kp_node.console.pages.ledger import verdict_of
from kp_node.console.visit import Routes, Visit
from kp_node.store import census

_RECENT_LINES = 5


def show(visit: Visit) -> Response:
    db = visit.home.db
    messages, sizes = Counter[str](), Counter[str]()
    for total in entries.totals(db):
        messages[total.kind] += total.entries
        sizes[total.kind] += total.size
    held = Counter[str]()
    for listing in Evidence(db).undelivered():
        held[listing.state] += 1
        messages[listing.record.kind] -= 1
        sizes[listing.record.kind] -= listing.record.size
    by_skill, recent = census.traces(db), lines.page(db, Filter(), limit=_RECENT_LINES).lines
    installed = visit.home.skills().installed
    return visit.page(
        "overview",
        status=node_status(visit.home),
        skills_ready=sharing_readiness(visit.home),
        traces=sum(by_skill.values(), Counter[str]()),
        without_skill=sum(levels.total() for skill, levels in by_skill.items() if skill not in installed),
        held=held,
        authored=census.authored(db),
        messages=messages,
        sizes=sizes,
        polls=sum(entries.poll_counts(db).values()),
        recent=recent,
        **verdict_of(visit, recent),
    )


ROUTES: Routes = [("GET", "", show)]
