"""Turns the noised sums of a cycle into a model: Nesterov's method, with a step set by the signal.

All it sees is already private, so nothing here costs budget.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kp_proto.advisor import COUNT_WEIGHT, OUTCOMES, UNITS, Shape, Weights
from kp_proto.limits import MAX_WEIGHT
from kp_proto.masking import SIGMA

MOMENTUM = 0.9
STEP_PER_SIGNAL = 0.006
MAX_STEP = 30.0
RISK_STEP = 0.5
SIGNIFICANT = 4.0
"""How many standard deviations a count must reach to be more than noise."""


class Optimiser:
    def __init__(self, shape: Shape, start: Weights | None, rounds: int) -> None:
        self._shape = shape
        self._start = shape.initial() if start is None else start
        self._rounds = rounds
        self._rows = shape.rows(self._start).astype(np.float64)
        self._velocity = np.zeros_like(self._rows)
        self._counts = np.zeros(2)
        self._updates = 0

    def query(self) -> Weights:
        """The weights at which the nodes take this round's gradients."""
        return self._weights(self._rows + MOMENTUM * self._velocity)

    def update(self, total: NDArray[np.int64], cohort_size: int) -> None:
        """Take one step from a round's unmasked sum."""
        measured = total / (SIGMA * math.sqrt(cohort_size))
        self._counts += measured[[UNITS, OUTCOMES]]
        self._updates += 1
        signal = max(self._counts[UNITS] / self._updates, measured[UNITS] - SIGNIFICANT, 1) / COUNT_WEIGHT
        step = min(STEP_PER_SIGNAL * signal * math.sqrt(self._rounds), MAX_STEP)
        gradient = self._shape.rows(measured) / signal
        gradient[-1] *= RISK_STEP
        self._velocity = MOMENTUM * self._velocity - step * gradient
        self._rows += self._velocity

    def result(self) -> Weights:
        """The model to publish. A head that no unit fed stays as it was."""
        fed = self._counts > SIGNIFICANT * math.sqrt(self._updates)
        if not fed[UNITS]:
            return self._start.copy()
        weights = self._weights(self._rows)
        if not fed[OUTCOMES]:
            self._shape.rows(weights)[-1] = self._shape.rows(self._start)[-1]
        return weights

    def _weights(self, rows: NDArray[np.float64]) -> Weights:
        weights = self._start.copy()
        self._shape.rows(weights)[:] = rows.clip(-MAX_WEIGHT, MAX_WEIGHT)
        return weights
