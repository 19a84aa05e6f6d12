"""Turns the noised sums of a cycle into a model: Nesterov's method, with a step set by the signal.

All it sees is already private, so nothing here costs budget.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kp_proto.layout import COUNT_WEIGHT, EVIDENCE, OUTCOMES, UNITS, Layout, Weights
from kp_proto.limits import MAX_WEIGHT
from kp_proto.masking import SIGMA

MOMENTUM = 0.9

NOISE_STEP = 0.2
"""While noise is the limit, a cycle's steps are sized so that its noise moves each weight by about this."""

MAX_STEP = 30.0
"""With many units the loss's curvature is the limit: this is the longest step along their mean gradient."""

MEMORY = 0.95
"""What a cycle keeps of earlier cycles' evidence, so that an old model can still follow a change."""

SIGNIFICANT = 4.0
"""How many standard deviations a count must reach to be more than noise."""


class Optimiser:
    def __init__(self, layout: Layout, start: Weights | None, rounds: int) -> None:
        self._layout = layout
        self._start = np.zeros(len(layout.step_sizes) + 1, np.float32) if start is None else start
        self._rounds = rounds
        self._weights = self._start.astype(np.float64)
        self._velocity = np.zeros_like(self._weights)
        self._counts = np.zeros(2)
        self._updates = 0

    def query(self) -> Weights:
        """The weights at which the nodes take this round's gradients."""
        return _in_range(self._weights + MOMENTUM * self._velocity)

    def update(self, total: NDArray[np.int64], cohort_size: int) -> None:
        """Take one step from a round's unmasked sum."""
        measured = total / (SIGMA * math.sqrt(cohort_size))
        self._counts += measured[[UNITS, OUTCOMES]]
        self._updates += 1
        signal = self._signal()
        step = min(NOISE_STEP / math.sqrt(self._rounds), MAX_STEP / signal)
        # A few new units must not shake a model that many have trained.
        evidence = self._evidence(self._rounds)
        step *= evidence / math.hypot(evidence, self._earlier_evidence(), 1)
        self._velocity *= MOMENTUM
        self._velocity[:EVIDENCE] -= step * self._layout.step_sizes * measured[:UNITS]
        self._weights += self._velocity

    def result(self) -> Weights:
        """The model to publish. A value that no conversation fed stays as it was."""
        if not self.is_fed(UNITS):
            return self._start.copy()
        weights = _in_range(self._weights)
        weights[EVIDENCE] = math.log1p(math.hypot(self._evidence(self._updates), self._earlier_evidence()))
        if not self.is_fed(OUTCOMES):
            np.copyto(weights[:EVIDENCE], self._start[:EVIDENCE], where=self._layout.needs_outcomes)
        return weights

    def is_fed(self, count: int) -> bool:
        """Whether this count, UNITS or OUTCOMES, is more than noise."""
        return bool(self._counts[count] > SIGNIFICANT * math.sqrt(self._updates))

    def signal(self) -> float:
        """A measure of how many units the cycle had, whatever its number of rounds. It is at least 1."""
        return self._signal() * math.sqrt(self._rounds) if self._updates else 1.0

    def _signal(self) -> float:
        """How long a round's sum would be if all its units agreed, in standard deviations of the noise."""
        return max(float(self._counts[UNITS]) / self._updates / COUNT_WEIGHT, 1.0)

    def _evidence(self, rounds: int) -> float:
        """The signal of so many rounds together. It stops counting where noise stops being the limit."""
        return min(self._signal() * math.sqrt(rounds), MAX_STEP / NOISE_STEP * rounds)

    def _earlier_evidence(self) -> float:
        return MEMORY * math.expm1(self._start[EVIDENCE])


def _in_range(weights: NDArray[np.float64]) -> Weights:
    return weights.clip(-MAX_WEIGHT, MAX_WEIGHT).astype(np.float32)
