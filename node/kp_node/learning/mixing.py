"""Mixes the local model with the shared one, as held-out traces advise (promise 6)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kp_node.learning.features import Table
from kp_node.learning.prediction import Matrix, Prediction

_FAMILIAR = (0.5, 0.7)  # The local share rises from nothing to its full size between these cosines
_PLAUSIBLE = 0.1  # It is full once the shared model gives this chance to the tools that the node has used
_ENOUGH_CALLS = 10
_LANDMARKS = 1024
_TOLERATED_LOSS = 0.005


@dataclass(frozen=True)
class Experience:
    """What the local model was trained on, and so what it can speak of."""

    tools: tuple[str, ...]
    calls: NDArray[np.int64]
    """How many examples called each tool."""
    landmarks: Matrix
    """The dialogues of a sample of the examples."""

    @classmethod
    def of(cls, table: Table, width: int) -> "Experience":
        chosen = np.linspace(0, len(table) - 1, min(_LANDMARKS, len(table)), dtype=np.int64)
        return cls(table.tools, table.answers.sum(axis=0), _directions(table[chosen].features()[:, :width]))

    def familiarity(self, features: Matrix, shared: Prediction) -> Matrix:
        """From 0 to 1 for each question: whether it resembles local work and may need a tool used here."""
        nearest = (_directions(features[:, : self.landmarks.shape[1]]) @ self.landmarks.T).max(axis=1)
        plausible = shared.over(self.tools) @ np.minimum(self.calls / _ENOUGH_CALLS, 1)
        both = np.interp(nearest, _FAMILIAR, (0, 1)) * np.minimum(plausible / _PLAUSIBLE, 1)
        return np.asarray(both, np.float32)


@dataclass(frozen=True)
class Mix:
    familiar: float = 0.5
    """The local model's share of the answer to a familiar question."""
    unfamiliar: float = 0.0
    """Its share otherwise, which is 1 when the node has fallen back on it."""
    shared_risk: bool = False
    """Whether the shared model's risks beat chance on this node's traces."""

    def apply(self, local: Prediction, shared: Prediction, familiarity: Matrix) -> Prediction:
        share = self.unfamiliar + (self.familiar - self.unfamiliar) * familiarity
        tools = tuple(dict.fromkeys(local.tools + shared.tools))
        probabilities = share[:, None] * local.over(tools) + (1 - share[:, None]) * shared.over(tools)
        if shared.risks is None or not self.shared_risk:
            return Prediction(tools, probabilities, local.risks)
        if local.risks is None:
            return Prediction(tools, probabilities, shared.risks)
        return Prediction(tools, probabilities, share * local.risks + (1 - share) * shared.risks)


def choose_mix(local: Prediction, shared: Prediction, familiarity: Matrix, held_out: Table) -> Mix:
    """The mix that leans most on the shared model without doing clearly worse than the local one."""
    alone, theirs = hits(local, held_out), hits(shared, held_out)
    fallback = Mix(1.0, 1.0, beats_chance(shared, held_out))
    # So poor a model, poisoned or all noise, is not believed on unfamiliar work either.
    if theirs.mean() < alone.mean() / 3 and _clearly_worse(theirs, alone):
        return fallback
    for share in (0.3, 0.6, 0.9) if _clearly_worse(alone, theirs) else (0.6, 0.9):
        mix = replace(fallback, familiar=share, unfamiliar=0.0)
        if not _clearly_worse(hits(mix.apply(local, shared, familiarity), held_out), alone):
            return mix
    return fallback


def hits(prediction: Prediction, table: Table) -> Matrix:
    """1 for each example whose first suggestion was called, else 0."""
    called = Prediction(table.tools, table.answers.astype(np.float32), None).over(prediction.tools)
    return np.take_along_axis(called, prediction.probabilities.argmax(axis=1, keepdims=True), axis=1).ravel()


def beats_chance(prediction: Prediction, table: Table) -> bool:
    """Whether failed runs get higher risks than successful ones, by a one-sided Mann-Whitney test at 5%."""
    failed, passed = table.outcomes > 0, table.outcomes < 0
    if prediction.risks is None or not failed.any() or not passed.any():
        return False
    ranked, risks = np.sort(prediction.risks[passed]), prediction.risks[failed]
    area = (ranked.searchsorted(risks, "left") + ranked.searchsorted(risks, "right")).mean() / (
        2 * len(ranked)
    )
    # The examples of one unit are not independent, so units set the standard error.
    m, n = len(np.unique(table.units[failed])), len(np.unique(table.units[passed]))
    return bool(area > 0.5 + 1.64 * ((m + n + 1) / (12 * m * n)) ** 0.5)


def _clearly_worse(these: Matrix, those: Matrix) -> bool:
    losses = those - these
    return bool(losses.mean() > _TOLERATED_LOSS + 2 * losses.std() / len(losses) ** 0.5)


def _directions(vectors: Matrix) -> Matrix:
    directions: Matrix = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    return directions
