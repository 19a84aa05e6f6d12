"""The examples of a skill's conversations, held in memory. A conversation is featurised once."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from kp_node.home import Home
from kp_node.learning.excluded_words import ExcludedWords
from kp_node.learning.features import Examples, examples_of, join
from kp_node.learning.gradients import clipped_sum
from kp_node.learning.recipe import Recipe
from kp_node.learning.toolset import Toolset
from kp_node.store import units
from kp_proto.advisor import Shape
from kp_proto.errors import ValidationError
from kp_proto.units import ReasoningTrace


@dataclass(frozen=True)
class TrainingSet:
    """It never changes, so a round can use one while the next is being made."""

    revisions: Mapping[int, int]
    """Each conversation that was read, and its revision then, in the order of the examples' positions."""
    examples: Examples
    shape: Shape
    """The shared model's, of whose tools the examples have those that are mapped."""

    @classmethod
    def read(cls, home: Home, recipe: Recipe, revisions: Mapping[int, int]) -> Self:
        excluded = ExcludedWords(recipe.excluded_words)

        def traces_of(conversation: int) -> list[ReasoningTrace]:
            # Silently: one conversation must not change whether the node answers.
            try:
                traces = units.federated_traces(home.db, recipe.skill, conversation)
                if any(step.tool for trace in traces for step in trace.steps):
                    return [excluded.remove_from(trace, recipe.tools.mapping) for trace in traces]
            except (ValidationError, RecursionError):
                pass
            return []

        torch.set_num_threads(home.config.federation.cpu_threads)
        tools = recipe.tools
        toolset = Toolset.mapped(home.encoder, tools.model_names, tools.model, tools.mapping)
        return cls(revisions, examples_of(map(traces_of, revisions), toolset), recipe.shape)

    def updated(self, kept: Container[int], added: "TrainingSet") -> "TrainingSet":
        """The conversations of this set that are kept, with those of `added` in place of any earlier ones."""
        revisions = {unit: revision for unit, revision in self.revisions.items() if unit in kept}
        revisions |= added.revisions
        positions = {unit: position for position, unit in enumerate(revisions)}
        old = [-1 if unit in added.revisions else positions.get(unit, -1) for unit in self.revisions]
        new = [positions[unit] for unit in added.revisions]
        parts = [(self.examples, np.array(old, np.int64)), (added.examples, np.array(new, np.int64))]
        return TrainingSet(revisions, join(parts), self.shape)

    def contributors(self) -> dict[int, int]:
        """The conversations that give an example, and their revisions. No other pays (promise 6)."""
        read = list(self.revisions.items())
        return dict(read[position] for position in self.examples.units.tolist())

    def clipped_sum(self, weights: NDArray[np.float32], roster: Container[int]) -> NDArray[np.float64]:
        """The sum over the roster's conversations of one vector each, of norm at most 1."""
        active = np.fromiter((unit in roster for unit in self.revisions), np.bool_)
        return clipped_sum(self.examples, weights, active, self.shape)
