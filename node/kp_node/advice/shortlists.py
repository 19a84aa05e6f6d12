"""How small a chance a tool may have, and still be offered to the agent.

This is split conformal prediction. On calls that the model had not seen, note the chance that it gave to the
tool that was called. A threshold under all but 1% of those chances then leaves out about 1% of future calls.
"""

from typing import NamedTuple, Self

import numpy as np

from kp_node.advice.calibration import ENOUGH_CONVERSATIONS
from kp_node.learning.features import Table
from kp_node.learning.prediction import Matrix, Prediction

_LEAST_MISSES = 3  # A threshold rests on at least so many held-out calls below it
_TAIL = 0.8  # Below those, misses fall about as the threshold to this power


class CalledChances(NamedTuple):
    """For each held-out decision, the least chance that a model gave to a tool that was called. Sorted."""

    values: Matrix

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.float32))

    @classmethod
    def of(cls, prediction: Prediction, table: Table) -> Self:
        """From the runs that did not fail, if there are enough of them."""
        least = np.where(table.answers, prediction.probabilities, 1).min(axis=1)
        for rows in (table.outcomes <= 0, slice(None)):
            if len(np.unique(table.units[rows])) >= ENOUGH_CONVERSATIONS:
                return cls(np.sort(least[rows]))
        return cls.none()

    def threshold(self, coverage: float) -> float:
        """0, which offers every tool, when there is too little evidence."""
        if not len(self.values):
            return 0.0
        misses = (1 - coverage) * (len(self.values) + 1)
        rank = max(_LEAST_MISSES, int(misses))
        found = float(self.values[rank - 1]) * min(1, misses / rank) ** (1 / _TAIL)
        # The node's own work may be easier than what it is asked next. A tool this likely always stays.
        return float(min(found, 1 - coverage))
