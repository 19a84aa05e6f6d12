"""Mixes the local model with the shared one, as held-out traces advise (promise 6)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kp_node.advice.calibration import hits
from kp_node.learning.features import Table
from kp_node.learning.prediction import Matrix, Prediction

_FAMILIAR = (0.55, 0.7)  # The local share rises from nothing to its full size between these cosines
_PLAUSIBLE = 0.04  # It is full once the shared model gives this chance to the tools that the node has used
_ENOUGH_CALLS = 10
_LANDMARKS = 1024
_TOLERATED_LOSS = 0.005
_POOR, _USELESS = 0.75, 0.5  # The shared model's accuracy, as a share of the local one's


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
        dialogues = table.sample(_LANDMARKS).features()[:, :width]
        return cls(table.tools, table.answers.sum(axis=0), _directions(dialogues))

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

    def apply(
        self, local: Prediction, shared: Prediction, familiarity: Matrix, temperature: float = 1.0
    ) -> Prediction:
        """`temperature` is the shared model's, and counts as far as the answer is that model's."""
        share = self.unfamiliar + (self.familiar - self.unfamiliar) * familiarity
        tools, ours = tuple(dict.fromkeys(local.tools + shared.tools)), share[:, None]
        probabilities = ours * local.over(tools) + (1 - ours) * shared.over(tools)
        risks = local.risks
        if shared.risks is not None and self.shared_risk:
            risks = shared.risks if risks is None else share * risks + (1 - share) * shared.risks
        return Prediction(tools, probabilities, risks).tempered(ours + (1 - ours) * temperature)


def choose_mix(local: Prediction, shared: Prediction, familiarity: Matrix, held_out: Table) -> Mix:
    """The mix that leans most on the shared model without doing worse than the local one."""
    alone, theirs = hits(local, held_out), hits(shared, held_out)

    def mixed(share: float) -> Matrix:
        return hits(Mix(share).apply(local, shared, familiarity), held_out)

    fallback = Mix(1.0, 1.0)
    if theirs.mean() < _POOR * alone.mean() and _clearly_worse(theirs, alone):
        # Such a model may be poisoned, so it gets no benefit of the doubt.
        harmless = mixed(1.0).mean() >= alone.mean() - _TOLERATED_LOSS
        return Mix(1.0) if harmless and theirs.mean() >= _USELESS * alone.mean() else fallback
    least = (
        0.9 if 1 - theirs.mean() > 2 * (1 - alone.mean()) else 0.3 if _clearly_worse(alone, theirs) else 0.6
    )
    shares = (share for share in (0.3, 0.6, 0.9, 1.0) if share >= least)
    return next((Mix(share) for share in shares if not _clearly_worse(mixed(share), alone)), fallback)


def _clearly_worse(these: Matrix, those: Matrix) -> bool:
    losses = those - these
    return bool(losses.mean() > _TOLERATED_LOSS + 2 * losses.std() / len(losses) ** 0.5)


def _directions(vectors: Matrix) -> Matrix:
    directions: Matrix = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    return directions
