"""The shared model, made to speak of the node's own tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kp_node.learning.prediction import Heads, Prediction, Questions
from kp_node.learning.toolset import Toolset
from kp_proto.advisor import Shape
from kp_proto.layout import Weights
from kp_proto.tools import Tool


@dataclass(frozen=True)
class SharedModel:
    """As the coordinator published it, with what the node has declared about it."""

    shape: Shape
    weights: Weights
    definitions: Sequence[Tool] = ()
    mapping: Mapping[str, str] | None = None
    """Own names to the model's. None where they are the same."""


class MappedModel:
    """A shared model, seen through the mapping. An own tool that it lacks goes by its definition alone."""

    def __init__(self, model: SharedModel, tools: Sequence[Tool], own: Toolset) -> None:
        own.encoder.check_fits(model.shape)
        mapping, known = model.mapping, set(model.shape.tools)
        if mapping is None:
            mapping = {name: name for name in own.names if name in known}
        unmapped = [tool for tool in tools if tool.name not in mapping]
        toolset = Toolset.mapped(own.encoder, model.shape.tools, model.definitions, mapping, unmapped)
        self._heads = Heads.of(model.shape, model.weights, toolset.names, toolset.prior)
        self._columns = np.array([toolset.columns[name] for name in own.names])
        self._merges = len(toolset) < len(own)
        self.lacking = self._columns >= len(toolset.names)
        """For each own tool, whether the model has nothing like it."""
        self.toolset = toolset
        if all(mapping.get(name) == name for name in own.names) and np.array_equal(
            toolset.prior[self._columns], own.prior
        ):
            # The two models see a history alike, so its features need computing only once.
            self._heads = replace(self._heads, rows=self._heads.rows[self._columns])
            self.toolset, self._columns = own, np.arange(len(own))

    def predict(self, questions: Questions, local: Prediction) -> Prediction:
        """Where several own tools are one to this model, `local` says how they divide its chance."""
        prediction = self._heads.predict(questions)
        probabilities = prediction.probabilities[:, self._columns]
        if self._merges:
            parts, wholes = local.probabilities + np.float32(1e-9), np.zeros_like(prediction.probabilities)
            np.add.at(wholes.T, self._columns, parts.T)
            probabilities *= parts / wholes[:, self._columns]
        return replace(prediction, probabilities=probabilities)
