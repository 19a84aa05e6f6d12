"""Mixes the local model with the shared one, as held-out traces advise (promise 6)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kp_node.advice.calibration import hits, log_likelihood
from kp_node.learning.features import Table
from kp_node.learning.prediction import Matrix, Prediction

_LANDMARKS = 1024
_USUAL_NEARNESS = (0.55, 0.7)
_KNOWN_WORK = (0.3, 0.8)  # The resemblance over which a model alone goes from distrusted to trusted
_PLAUSIBLE = 0.1  # The chance of tools used here, at which a question can be fully familiar
_ENOUGH_CALLS = 10
_MOST_BY_CHOICE = 0.5  # Other members' work can look familiar, so the share passes this only when it must
_LARGER_SHARES = (0.6, 0.8, 1.0, 1.5, 2.5)
_TOLERATED_LOSS, _NEAR_BEHIND = 0.01, 0.1  # In accuracy
_POOR, _USELESS = 0.75, 0.5  # The shared model's accuracy, as a share of the local one's


@dataclass(frozen=True)
class Experience:
    """What the local model was trained on, and so what it can speak of."""

    practice: Matrix
    """For each tool, from 0 to 1: whether it was called often enough to be learned."""
    landmarks: Matrix
    """The dialogues of a sample of the examples."""
    nearness: tuple[float, float] = _USUAL_NEARNESS
    """Between these cosines with the nearest landmark, a question goes from new to familiar."""
    strength: tuple[float, float] = (0, 1)
    """Likewise for the local model's highest logit."""

    @classmethod
    def of(cls, table: Table, width: int) -> Self:
        practice = np.minimum(table.answers.sum(axis=0) / _ENOUGH_CALLS, 1).astype(np.float32)
        return cls(practice, _directions(table.sample(_LANDMARKS).stored[:, :width].astype(np.float32)))

    def nearest(self, features: Matrix) -> Matrix:
        cosines: Matrix = _directions(features[:, : self.landmarks.shape[1]]) @ self.landmarks.T
        nearest: Matrix = cosines.max(axis=1, initial=0)
        return nearest

    def resemblance(self, nearest: Matrix) -> Matrix:
        """From 0 to 1 for each question."""
        return np.interp(nearest, self.nearness, (0, 1)).astype(np.float32)

    def assurance(self, local: Prediction) -> Matrix:
        """From 0 to 1: whether the local model's highest logit is as high as it usually is."""
        assert local.strengths is not None
        return np.interp(local.strengths, self.strength, (0, 1)).astype(np.float32)

    def trust(self, resemblance: Matrix, local: Prediction) -> Matrix:
        """From 0 to 1: how far the local model's own confidence can be believed."""
        both = np.interp(resemblance, _KNOWN_WORK, (0, 1)) * self.assurance(local)
        return np.asarray(both**4, np.float32)

    def scaled_to(self, nearest: Matrix, local: Prediction) -> Self:
        """Take what is usual from held-out questions, since it differs with the work and the encoder."""
        assert local.strengths is not None
        low, middle = np.quantile(nearest, (0.1, 0.5)).tolist()
        weak, usual = np.quantile(local.strengths, (0.01, 0.2)).tolist()
        return replace(self, nearness=(low - 0.1, middle), strength=(min(weak, usual - 1), usual))


@dataclass(frozen=True)
class Pair:
    """What the two models say about the same questions."""

    local: Prediction
    shared: Prediction
    familiarity: Matrix
    """From 0 to 1 for each question: whether it resembles local work and may need a tool used here."""
    most: Matrix
    """The local model's largest share, which passes a half only as far as its own highest logit is usual."""

    @classmethod
    def of(
        cls,
        local: Prediction,
        shared: Prediction,
        lacking: NDArray[np.bool_],
        experience: Experience,
        nearest: Matrix,
    ) -> Self:
        resemblance, chances = experience.resemblance(nearest), shared.probabilities
        assurance = experience.assurance(local)
        if lacking.any():
            # The shared model has never seen these tools called, so the local one says how likely they are.
            ours = local.probabilities * lacking * (resemblance * assurance)[:, None] ** 2
            chances = ours + (1 - ours.sum(axis=1, keepdims=True)).clip(min=0) * chances
        plausible = np.minimum(chances @ experience.practice / _PLAUSIBLE, 1)
        most = _MOST_BY_CHOICE + (1 - _MOST_BY_CHOICE) * assurance
        return cls(local, Prediction(chances, shared.replies, shared.risks), resemblance * plausible, most)


@dataclass(frozen=True)
class Mix:
    share: float = _MOST_BY_CHOICE
    """The local model's part of an answer is this times the question's familiarity, up to `Pair.most`."""
    local_only: bool = False
    """Whether the shared model did so badly here that the node does without it."""
    shared_risk: bool = False
    """Whether the shared model's risks beat chance on this node's traces."""
    behind: float = 0.0
    """How far the shared model's accuracy on them trails the local one's."""

    @property
    def caution(self) -> float:
        """A factor for the shared model's threshold. One that trails has learned some work badly."""
        return min(1, max(0.3, 1.25 - 5 * self.behind))

    def apply(self, pair: Pair) -> Prediction:
        local, shared, share = pair.local, pair.shared, np.minimum(self.share * pair.familiarity, pair.most)
        if self.local_only:
            return local
        return Prediction(
            share[:, None] * local.probabilities + (1 - share[:, None]) * shared.probabilities,
            _mean(local.replies, shared.replies, share),
            _mean(local.risks, shared.risks if self.shared_risk else None, share),
        )


def choose_mix(pair: Pair, held_out: Table) -> Mix:
    """The mix that explains the held-out calls best, or the nearest that keeps up with the local model."""
    alone, theirs = hits(pair.local, held_out), hits(pair.shared, held_out)
    poor = theirs.mean() < _POOR * alone.mean() and _behind(theirs, alone, 0, errors=2)
    if poor and theirs.mean() < _USELESS * alone.mean():
        return Mix(local_only=True)
    shares = np.linspace(0, _MOST_BY_CHOICE, 6).tolist()
    best = max(shares, key=lambda share: log_likelihood(Mix(share).apply(pair), held_out))
    # The further the shared model trails, the less benefit of the doubt it gets. A poor one may be poisoned.
    errors = 0 if poor else 2 if theirs.mean() > alone.mean() - _NEAR_BEHIND else 1
    for share in (best, *_LARGER_SHARES):
        if not _behind(hits(Mix(share).apply(pair), held_out), alone, _TOLERATED_LOSS, errors):
            return Mix(share)
    return Mix(_LARGER_SHARES[-1], local_only=bool(poor))


def _behind(these: Matrix, those: Matrix, tolerance: float, errors: float) -> bool:
    """Whether `these` hits are fewer, by more than the tolerance and so many standard errors."""
    losses = those - these
    return bool(losses.mean() > tolerance + errors * losses.std() / len(losses) ** 0.5)


def _mean(local: Matrix | None, shared: Matrix | None, share: Matrix) -> Matrix | None:
    if local is None or shared is None:
        return shared if local is None else local
    return share * local + (1 - share) * shared


def _directions(vectors: Matrix) -> Matrix:
    directions: Matrix = vectors / np.sqrt(np.vecdot(vectors, vectors))[:, None].clip(min=1e-9)
    return directions
