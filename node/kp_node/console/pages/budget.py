"""How much of the privacy budget is spent, and what each skill can still bring."""

from starlette.responses import Response

from kp_node.audit import entries
from kp_node.audit.remaining import remaining
from kp_node.console.visit import Routes, Visit
from kp_node.store import census


def show(visit: Visit) -> Response:
    db, installed = visit.home.db, visit.home.skills().installed
    return visit.page(
        "budget",
        installed=installed,
        traces=census.traces(db),
        spent=entries.epsilon_spent(db),
        remaining={name: remaining(db, name, skill.policy) for name, skill in installed.items()},
    )


ROUTES: Routes = [("GET", "/budget", show)]
