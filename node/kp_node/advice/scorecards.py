"""Scores added up, apart for familiar and new work, and what they say about joining."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import median_low
from typing import Any, Literal, Self

from kp_node.advice.intervals import Interval
from kp_node.advice.scoring import Score, Tally
from kp_node.store import models, scores
from kp_runtime.database import Database

ENOUGH_TO_COMPARE = 30
"""Conversations."""

_STANDARD_ERRORS = 2.58  # For 99%, since the answer rests on several comparisons
_TOLERATED_MISSES = 0.01  # A shorter list is no gain if it holds the tool less often by more than this

Answer = Literal["yes", "partly", "no", "no gain so far", "not known"]


@dataclass(frozen=True)
class Figures:
    """Of one model. All but the size are shares, from 0 to 1."""

    accuracy: float
    coverage: float
    list_size: float
    tokens_saved: float

    @classmethod
    def of(cls, scored: Sequence[Score], tallies: Sequence[Tally]) -> Self:
        total, calls = Tally(*map(sum, zip(*tallies, strict=True))), sum(score.calls for score in scored)
        saved = 1 - total.sent / sum(score.untrimmed for score in scored)
        return cls(total.right / calls, total.covered / calls, total.listed / calls, saved)


@dataclass(frozen=True)
class Work:
    """The scores of one kind of work. Both models' figures are of the same conversations."""

    conversations: int
    calls: int
    alone: Figures
    joined: Figures | None
    accuracy_gain: Interval | None
    tokens_saved_gain: Interval | None

    @classmethod
    def of(cls, scored: Sequence[Score]) -> Self:
        joined = [score.joined for score in scored if score.joined]
        return cls(
            len(scored),
            sum(score.calls for score in scored),
            Figures.of(scored, [score.alone for score in scored]),
            Figures.of(scored, joined) if joined else None,
            _gain(scored, lambda score, tally: (tally.right, score.calls)),
            _gain(scored, lambda score, tally: (-tally.sent, score.untrimmed)),
        )

    def changes(self) -> tuple[list[str], list[str]]:
        """What joining has clearly made better, and what worse."""
        alone, joined, better, worse = self.alone, self.joined, list[str](), list[str]()
        if not (joined and self.accuracy_gain and self.tokens_saved_gain):
            return better, worse
        if self.accuracy_gain.excludes_zero:
            (better if self.accuracy_gain.estimate > 0 else worse).append(self.accuracies())
        savings = (
            f"shortlists saved {joined.tokens_saved:.0%} of the tool definitions in prompts, "
            f"against {alone.tokens_saved:.0%} alone"
        )
        if self.tokens_saved_gain.low > 0 and joined.coverage >= alone.coverage - _TOLERATED_MISSES:
            better.append(savings)
        if self.tokens_saved_gain.high < 0 and alone.coverage >= joined.coverage - _TOLERATED_MISSES:
            worse.append(savings)
        return better, worse

    def accuracies(self) -> str:
        assert self.joined
        return (
            f"the first suggestion was right {self.joined.accuracy:.1%} of the time, "
            f"against {self.alone.accuracy:.1%} alone"
        )


@dataclass(frozen=True)
class Scorecard:
    skill: str | None
    tools: int
    definition_tokens: int | None
    """Of all the tools, in one prompt. None where their definitions are unknown."""
    learned_from: int
    """The conversations that the local model had, in the median."""
    work: dict[str, Work]
    """`all`, and of `familiar` and `new` those that occurred."""
    has_shared_model: bool

    @classmethod
    def of(cls, skill: str | None, scored: Sequence[Score], *, has_shared_model: bool) -> Self:
        """`scored` is oldest first, and not empty."""
        # Tokens cannot be added to counts of tools, and two models can be compared only on the same work.
        scored = [score for score in scored if score.is_in_tokens == scored[-1].is_in_tokens]
        compared = [score for score in scored if score.joined]
        if has_shared_model and len(compared) >= min(ENOUGH_TO_COMPARE, len(scored)):
            scored = compared
        else:
            scored = [score._replace(joined=None) for score in scored]
        kinds = {
            "all": scored,
            "familiar": [score for score in scored if not score.is_new],
            "new": [score for score in scored if score.is_new],
        }
        last = scored[-1]
        return cls(
            skill,
            last.tools,
            last.untrimmed // last.turns if last.is_in_tokens else None,
            median_low(score.learned_from for score in scored),
            {kind: Work.of(some) for kind, some in kinds.items() if some},
            has_shared_model,
        )

    def verdict(self) -> tuple[Answer, str]:
        """Whether joining is worth it, and why."""
        whole, new = self.work["all"], self.work.get("new")
        if not self.has_shared_model:
            return (
                "not known",
                "There is no shared model to compare with: it comes from joining a federation.",
            )
        if not whole.accuracy_gain:
            return "not known", (
                f"It takes {ENOUGH_TO_COMPARE} conversations that the shared model has not trained on, "
                "such as those that arrive after a training cycle."
            )
        better, worse = (", and ".join(changes) for changes in whole.changes())
        opening = "With the shared model"
        if not better and new and (better := ", and ".join(new.changes()[0])):
            opening = "On work that was new to you"
        if better and worse:
            return "partly", f"{opening}, {better}. But over all your work, {worse}."
        if better:
            return "yes", f"{opening}, {better}."
        answer: Answer = "no" if worse else "no gain so far"
        reason = f"{opening}, {worse or whole.accuracies() + ', which is within chance'}."
        if not (new and new.accuracy_gain):
            reason += (
                " A shared model helps most with work that you have not done before, and too little of that"
                f" has come to measure ({new.conversations if new else 0} of {whole.conversations:,}"
                " conversations)."
            )
        return answer, reason

    def to_dict(self) -> dict[str, Any]:
        def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {key: value._asdict() if isinstance(value, Interval) else value for key, value in pairs}

        answer, reason = self.verdict()
        return asdict(self, dict_factory=fields) | {"worth_joining": answer, "reason": reason}


def stored_scorecards(db: Database) -> list[Scorecard]:
    """Of each skill that has scores."""
    shared_models = models.shared_versions(db)
    found = {skill: list(map(_parse, scores.of_skill(db, skill))) for skill in scores.skills_with(db, 1)}
    return [
        Scorecard.of(skill, scored, has_shared_model=skill in shared_models)
        for skill, scored in found.items()
        if scored
    ]


def _parse(text: str) -> Score:
    score = Score(*json.loads(text))
    return score._replace(alone=Tally(*score.alone), joined=score.joined and Tally(*score.joined))


def _gain(scored: Sequence[Score], share: Callable[[Score, Tally], tuple[int, int]]) -> Interval | None:
    """Joined less alone. A conversation's calls are alike, so the error is taken over conversations."""
    pairs = [(share(score, score.joined), share(score, score.alone)) for score in scored if score.joined]
    if len(pairs) < ENOUGH_TO_COMPARE:
        return None
    gains = [(joined - alone, whole) for (joined, whole), (alone, _) in pairs]
    total = sum(whole for _, whole in gains)
    estimate = sum(gain for gain, _ in gains) / total
    squares = sum((gain - estimate * whole) ** 2 for gain, whole in gains) * len(gains) / (len(gains) - 1)
    margin = _STANDARD_ERRORS * math.sqrt(squares) / total
    return Interval(estimate, estimate - margin, estimate + margin)
