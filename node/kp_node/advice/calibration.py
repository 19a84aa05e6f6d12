"""What a node's own traces say about a model's confidence, and about whether its risks mean anything.

Clipping favours the commoner answer, so the shared model is too sure of itself. The corrections here keep
the order of tools and of risks, and never leave the node.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kp_node.learning.features import Table
from kp_node.learning.prediction import Matrix, Prediction, sigmoid

ENOUGH_CONVERSATIONS = 20

_USUAL_TEMPERATURE, _TEMPERATURES = 1.3, np.geomspace(0.6, 4, 20)
_PRIOR_EXAMPLES = 5  # How firmly the temperature is held at the usual one
_FAILED_WEIGHT = 0.3
_LEAST_CHANCE = 1e-5  # So that one stray call cannot decide a fit
_SIGNIFICANT = 1.64  # Standard errors, for a one-sided test at 5%
_USEFUL_AREA = 0.7
_LEAST_SLOPE = 0.05
_PRIOR_CONVERSATIONS = 1.0  # How firmly the risks are held where they were


@dataclass(frozen=True)
class Calibration:
    temperature: float = _USUAL_TEMPERATURE
    risk_slope: float = 1.0
    risk_shift: float = 0.0
    risk_refuted: bool = False

    @classmethod
    def of(cls, prediction: Prediction, table: Table) -> Self:
        if len(np.unique(table.units)) < ENOUGH_CONVERSATIONS:
            return cls()
        temperature = fit_temperature(prediction, table, _USUAL_TEMPERATURE)
        if prediction.risks is None or not table.outcomes.any():
            return cls(temperature)
        return cls(temperature, *_fit_risks(prediction.risks, table), Ranking.of(prediction, table).refuted)

    def apply(self, prediction: Prediction) -> Prediction:
        risks = None
        if prediction.risks is not None and not self.risk_refuted:
            risks = sigmoid(self.risk_slope * _log_odds(prediction.risks) + self.risk_shift)
        return Prediction(prediction.probabilities, prediction.replies, risks).tempered(self.temperature)


class Ranking(NamedTuple):
    """The chance that a failed run gets a higher risk than a successful one, as in a Mann-Whitney test."""

    area: float
    error: float

    @classmethod
    def of(cls, prediction: Prediction, table: Table) -> Self:
        failed, passed = table.outcomes > 0, table.outcomes < 0
        if prediction.risks is None or not failed.any() or not passed.any():
            return cls(0.5, np.inf)
        ranked, risks = np.sort(prediction.risks[passed]), prediction.risks[failed]
        below = (ranked.searchsorted(risks, "left") + ranked.searchsorted(risks, "right")).mean() / 2
        # The examples of one conversation are not independent, so conversations set the standard error.
        m, n = len(np.unique(table.units[failed])), len(np.unique(table.units[passed]))
        return cls(float(below / len(ranked)), ((m + n + 1) / (12 * m * n)) ** 0.5)

    @property
    def beats_chance(self) -> bool:
        return self.area - _SIGNIFICANT * self.error > 0.5

    @property
    def refuted(self) -> bool:
        """No better than chance, on enough runs that a useful ranking would have shown."""
        return not self.beats_chance and self.area + _SIGNIFICANT * self.error < _USEFUL_AREA


def hits(prediction: Prediction, table: Table) -> Matrix:
    """1 for each example whose first suggestion was called, else 0."""
    right: Matrix = table.answers[np.arange(len(table)), prediction.probabilities.argmax(axis=1)]
    return right.astype(np.float32)


def log_likelihood(prediction: Prediction, table: Table) -> float:
    """Of the calls that were made. Those of failed runs count for less, since good advice is what worked."""
    chances = np.vecdot(prediction.probabilities, table.answers) + _LEAST_CHANCE
    return float(np.where(table.outcomes > 0, _FAILED_WEIGHT, 1) @ np.log(chances))


def fit_temperature(prediction: Prediction, table: Table, usual: float) -> float:
    def fit(temperature: float) -> float:
        unusual = _PRIOR_EXAMPLES * math.log(temperature / usual) ** 2
        return log_likelihood(prediction.tempered(temperature), table) - unusual

    return float(max(_TEMPERATURES.tolist(), key=fit))


def _fit_risks(risks: Matrix, table: Table) -> tuple[float, float]:
    """Platt's method: a logistic regression of the outcomes on the risks' log odds."""
    known = table.outcomes != 0
    inputs = np.stack([_log_odds(risks[known]), np.ones(np.count_nonzero(known), np.float32)])
    hold = _PRIOR_CONVERSATIONS * inputs.shape[1] / len(np.unique(table.units[known]))
    # The loss never curves more than this, so the steps cannot overshoot.
    curvature = inputs @ inputs.T / 4 + hold * np.eye(2)
    line = unchanged = np.array([1.0, 0.0])
    for _ in range(50):
        errors = sigmoid(line.astype(np.float32) @ inputs) - (table.outcomes[known] > 0)
        line = line - np.linalg.solve(curvature, inputs @ errors + hold * (line - unchanged))
        line[0] = max(line[0], _LEAST_SLOPE)
    return float(line[0]), float(line[1])


def _log_odds(risks: Matrix) -> Matrix:
    inside = risks.clip(1e-6, 1 - 1e-6)
    odds: Matrix = np.log(inside / (1 - inside))
    return odds
