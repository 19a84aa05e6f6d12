"""The other members, and pinning them."""

from starlette.responses import Response

from kp_node.admin.status import node_status
from kp_node.console.visit import Routes, Visit
from kp_node.store import peers
from kp_proto.errors import KPError, ValidationError


def show(visit: Visit, problem: KPError | None = None) -> Response:
    return visit.page(
        "peers", problem=problem, peers=peers.describe(visit.home.db), status=node_status(visit.home)
    )


def pin_roster(visit: Visit) -> Response:
    try:
        names = peers.pin_roster(visit.home.db, visit.text("roster"), visit.home.keys.fingerprint)
    except ValidationError as error:
        return show(visit, error)
    return visit.done(f"Pinned {', '.join(names)}.", "/peers")


def pin(visit: Visit) -> Response:
    home, name = visit.home, visit.text("name")
    try:
        peers.pin(home.db, name, visit.text("fingerprint"), home.keys.fingerprint)
    except ValidationError as error:
        return show(visit, error)
    if peers.differs_from_pin(home.db, name):
        return visit.done(None, "/peers")  # where a warning says so
    return visit.done(f"Pinned {name}.", "/peers")


def unpin(visit: Visit) -> Response:
    peers.unpin(visit.home.db, visit.fields.get("name", ""))
    return visit.done(
        f"Unpinned {visit.text('name')}. Its noise no longer counts from the next round.", "/peers"
    )


ROUTES: Routes = [
    ("GET", "/peers", show),
    ("POST", "/peers/pin", pin),
    ("POST", "/peers/pin-roster", pin_roster),
    ("POST", "/peers/unpin", unpin),
]
