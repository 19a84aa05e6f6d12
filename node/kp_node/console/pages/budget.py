"""How much of the privacy budget is spent."""

from starlette.responses import Response

from kp_node.audit import entries
from kp_node.boundary.accounting import lifetime_rho
from kp_node.console.visit import Routes, Visit
from kp_node.store import census

_ALL = 0.9999  # dividing a budget among rounds leaves a remainder that buys nothing


def show(visit: Visit) -> Response:
    db = visit.home.db
    conversations = {"Untouched": 0, "Partly spent": 0, "Fully spent": 0}
    for epsilon, delta, spent, count in census.budgets(db):
        if not epsilon or (spent and spent >= _ALL * lifetime_rho(epsilon, delta)):
            conversations["Fully spent"] += count
        else:
            conversations["Partly spent" if spent else "Untouched"] += count
    return visit.page(
        "budget",
        installed=visit.home.skills().installed,
        spent=entries.epsilon_spent(db),
        conversations=conversations,
    )


ROUTES: Routes = [("GET", "/budget", show)]
