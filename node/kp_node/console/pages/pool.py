"""The mirror of the pool, the organisation's reputation, and its votes and withdrawals."""

import json
from typing import Any

from starlette.responses import Response

from kp_node.boundary.outbox import Delivery
from kp_node.console.visit import Routes, Visit
from kp_node.sharing import publishing, review
from kp_node.store import pool, votes
from kp_proto.errors import ValidationError

_A_PAGE = 25


def show(visit: Visit) -> Response:
    db, offset = visit.home.db, visit.number("from") or 0
    skills = pool.skills(db)
    found = [json.loads(entry.json) for entry in pool.newest(db, _A_PAGE, offset)]
    return visit.page(
        "pool",
        units=found,
        **_marks(visit, [entry["id"] for entry in (*found, *skills)]),
        total=pool.size(db) - len(skills),
        offset=offset,
        a_page=_A_PAGE,
        skills=skills,
        standing=pool.standing(db),
    )


def show_entry(visit: Visit) -> Response:
    db, id_ = visit.home.db, visit.text("id")
    content = pool.content_of(db, id_)
    skill = next((skill for skill in pool.skills(db) if skill["id"] == id_), None)
    unit = None if skill else json.loads(content)
    return visit.page(
        "pool_entry", id=id_, skill=skill, unit=unit, votes=votes.on(db, id_), **_marks(visit, [id_])
    )


def vote(visit: Visit) -> Response:
    verdict = visit.text("verdict")
    if verdict not in ("valid", "invalid"):
        raise ValidationError("the verdict should be valid or invalid")
    return _report(visit, "vote", publishing.vote(visit.home, visit.text("id"), verdict == "valid"))


def withdraw(visit: Visit) -> Response:
    return _report(visit, "withdrawal", publishing.withdraw(visit.home, visit.text("id")))


def _marks(visit: Visit, ids: list[str]) -> dict[str, Any]:
    marks = {id_: pool.marks_of(visit.home.db, id_) or pool.Marks() for id_ in ids}
    own = [id_ for id_ in ids if marks[id_].own]
    return {"marks": marks, "superseded": review.superseded(visit.home, own)}


def _report(visit: Visit, what: str, delivery: Delivery) -> Response:
    if delivery.dropped:
        raise ValidationError(
            "; ".join(f"entry {number} was refused: {why}" for number, why in delivery.dropped.items())
        )
    if delivery.waiting_until:
        return visit.done(
            f"The {what} is queued: the coordinator's rate limit holds it until {delivery.waiting_until}.",
            "/pool",
        )
    return visit.done(f"The {what} was sent, and is listed in the ledger.", "/pool")


ROUTES: Routes = [
    ("GET", "/pool", show),
    ("GET", "/pool/entry", show_entry),
    ("POST", "/pool/vote", vote),
    ("POST", "/pool/withdraw", withdraw),
]
