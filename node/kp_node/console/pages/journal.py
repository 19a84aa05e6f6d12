"""Who decided or read what."""

from starlette.responses import Response

from kp_node.console.visit import Routes, Visit
from kp_node.store import journal, users

_A_PAGE = 50


def show(visit: Visit) -> Response:
    db = visit.home.db
    found = list(journal.newest_first(db, before=visit.number("before"), limit=_A_PAGE + 1))
    older = found[_A_PAGE - 1].number if len(found) > _A_PAGE else None
    return visit.page("journal", entries=found[:_A_PAGE], older=older, users=users.listing(db))


ROUTES: Routes = [("GET", "/journal", show)]
