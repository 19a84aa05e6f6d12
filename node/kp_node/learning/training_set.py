"""The examples that a node holds in memory for one cycle."""

from collections.abc import Container, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from kp_node.home import Home
from kp_node.learning.features import examples_of
from kp_node.learning.gradients import clipped_sum
from kp_node.store import units
from kp_proto.advisor import Shape
from kp_proto.errors import ValidationError
from kp_proto.units import ReasoningTrace


class TrainingSet:
    def __init__(self, home: Home, skill: str, shape: Shape, privacy_units: Sequence[int]) -> None:
        def read(privacy_unit: int) -> list[ReasoningTrace]:
            try:
                return units.federated_traces(home.db, skill, privacy_unit)
            except ValidationError:
                return []  # silently: one unit must not change whether the node answers

        torch.set_num_threads(home.config.federation.cpu_threads)
        self._privacy_units = privacy_units
        self._examples = examples_of(map(read, privacy_units), shape, home.encoder)

    def clipped_sum(self, weights: NDArray[np.float32], roster: Container[int]) -> NDArray[np.float64]:
        """The sum over the roster's units of one vector each, of norm at most 1."""
        active = np.fromiter((unit in roster for unit in self._privacy_units), np.bool_)
        return clipped_sum(self._examples, weights, active)
