"""Approving authored text, byte for byte."""

import json
from datetime import UTC, datetime

from starlette.responses import Response

from kp_node.console.rendering import attachment
from kp_node.console.visit import Routes, Visit
from kp_node.sharing import review
from kp_node.sharing.timetable import next_slot
from kp_node.store.approvals import sha256_of
from kp_proto.clock import timestamp


def queue(visit: Visit) -> Response:
    return visit.page(
        "review", items=sorted(review.queue(visit.home), key=lambda item: item.state != "waiting")
    )


def show(visit: Visit) -> Response:
    item = review.find(visit.home, visit.text("id"))
    assert item.scrubbed
    content, slot = item.scrubbed.content, next_slot(visit.home)
    return visit.page(
        "review_item",
        item=item,
        unit=None if item.unit is None else json.loads(content),
        size=len(content.encode()),
        sha256=sha256_of(content),
        next_slot=timestamp(slot) if slot > datetime.now(UTC) else None,
    )


def download(visit: Visit) -> Response:
    item = review.find(visit.home, visit.text("id"))
    assert item.scrubbed
    return Response(item.scrubbed.content, headers=attachment(f"{item.id}.txt"), media_type="text/plain")


def approve(visit: Visit) -> Response:
    item = review.approve(visit.home, visit.text("id"))
    return visit.done(
        "Approved. These exact bytes leave at the next scheduled time.", "/review/item", id=item.id
    )


def cancel(visit: Visit) -> Response:
    review.cancel(visit.home, visit.text("id"))
    return visit.done("The approval is cancelled, and the item is waiting again.", "/review")


ROUTES: Routes = [
    ("GET", "/review", queue),
    ("GET", "/review/item", show),
    ("GET", "/review/bytes", download),
    ("POST", "/review/approve", approve),
    ("POST", "/review/cancel", cancel),
]
