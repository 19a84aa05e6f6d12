"""Whether joining is worth it, from the scores of new conversations. They hold no text."""

from starlette.responses import Response

from kp_node.advice.scorecards import stored_scorecards
from kp_node.advice.scoring import LEAST_CONVERSATIONS
from kp_node.console.visit import Routes, Visit
from kp_node.store import experiments


def show(visit: Visit) -> Response:
    db = visit.home.db
    cards, installed = stored_scorecards(db), visit.home.skills().installed
    if not visit.may("GET", "/traces"):  # The name of a skill that is not installed came from a trace.
        cards = [card for card in cards if card.skill in installed]
    return visit.page(
        "accuracy",
        cards=cards,
        least=LEAST_CONVERSATIONS,
        running=[each for each in experiments.listing(db) if not each.stopped_at],
    )


ROUTES: Routes = [("GET", "/accuracy", show)]
