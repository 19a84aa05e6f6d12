"""Whether joining helps: accuracy alone, shared and mixed, cycle by cycle."""

from starlette.responses import Response

from kp_node.console.visit import Routes, Visit
from kp_node.store import accuracy


def show(visit: Visit) -> Response:
    db = visit.home.db
    return visit.page("accuracy", measured=accuracy.by_skill(db), unmeasured=accuracy.unmeasured(db))


ROUTES: Routes = [("GET", "/accuracy", show)]
