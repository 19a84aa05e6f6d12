"""Scoring a node's advice on held-out questions."""

import json
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from kp_node.advice.advisor import Advice
from kp_node.advice.advisors import advisor_for
from kp_node.advice.questions import read_questions
from kp_node.demo.scenario import ANSWERS, QUESTIONS
from kp_node.home import Home
from kp_node.skills.mapping import tools_of
from kp_node.store import models
from kp_proto.errors import NotFoundError
from kp_proto.units import Step

_EXAMPLE_LENGTH = 90


class Question(NamedTuple):
    history: list[Step]
    called_next: list[str]


def read_exam(folder: Path) -> list[Question]:
    """Good advice is what worked, so the steps of failed runs are not asked about."""
    with (folder / ANSWERS).open(encoding="utf-8") as lines:
        pairs = zip(read_questions(folder / QUESTIONS), map(json.loads, lines), strict=True)
        return [
            Question(history, answer["tools"]) for history, answer in pairs if answer["success"] is not False
        ]


def examine(home: Home, skill: str, exam: list[Question]) -> dict[str, Any]:
    """The node's own model alone, and the default advice that its agents get once a shared model is there."""
    alone, together = _advice(home, skill, exam)
    return {
        "alone": _accuracy(alone, exam),
        "together": _accuracy(together, exam),
        "shortlist": _shortlist(home, skill, together or alone, exam),
    }


def _advice(home: Home, skill: str, exam: list[Question]) -> tuple[list[Advice], list[Advice]]:
    alone: list[Advice] = []
    together: list[Advice] = []
    if not exam:
        return alone, together
    with suppress(NotFoundError):  # the node has no model at all, or none of its own
        advisor = advisor_for(home, skill, "both")
        asked = advisor.read([question.history for question in exam])
        if skill in models.shared_versions(home.db):
            together = advisor.answer(asked, "both")
        alone = advisor.answer(asked, "local")
    return alone, together


def _accuracy(advice: list[Advice], exam: list[Question]) -> float | None:
    if not advice:
        return None
    hits = (given.tools[0].name in question.called_next for given, question in zip(advice, exam, strict=True))
    return round(100 * fmean(hits), 1)


def _shortlist(home: Home, skill: str, advice: list[Advice], exam: list[Question]) -> dict[str, Any] | None:
    tokens = {tool.name: tool.estimated_tokens() for tool in tools_of(home.db, skill).own}
    if not advice or not tokens:
        return None
    lists = [given.shortlist for given in advice]
    covered = (set(question.called_next) <= set(names) for names, question in zip(lists, exam, strict=True))
    offered = fmean(sum(tokens.get(name, 0) for name in names) for names in lists)
    said = [step.content for step in exam[0].history if step.x_role == "user" and step.content]
    return {
        "tools": len(tokens),
        "mean_size": round(fmean(map(len, lists)), 2),
        "coverage": round(100 * fmean(covered), 1),
        "all_tokens": sum(tokens.values()),
        "mean_tokens": round(offered),
        "tokens_saved": round(100 * (1 - offered / sum(tokens.values())), 1),
        "example": {"request": "".join(said[-1:])[:_EXAMPLE_LENGTH], "tools": list(lists[0])},
    }
