"""What training needs to know of a model of any kind: a flat vector, and how far each value may step.

Weights are the model's values, then the evidence. An update is a gradient of the values, then two counts.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

COUNT_WEIGHT = 0.1
"""What a conversation adds to each count that it is in."""

UNITS, OUTCOMES = -2, -1
"""Where an update counts the conversations with an example, and those of them with a known outcome."""

EVIDENCE = -1
"""Where the weights record how much signal has gone into them. Only the coordinator reads it."""

Weights = NDArray[np.float32]


@dataclass(frozen=True)
class Layout:
    """Each array has one entry for each of the model's values."""

    step_sizes: NDArray[np.float64]
    """As multiples of the optimiser's step."""
    needs_outcomes: NDArray[np.bool_]
    """Whether only conversations with a known outcome train the value."""
