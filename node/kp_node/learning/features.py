"""Training examples: one for each time that an agent chose its next tools.

A unit's examples depend on that unit alone (promise 4).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kp_node.base.encoder import Encoder
from kp_node.learning.context import Context, prior_of
from kp_node.learning.cues import ToolNames, Vector
from kp_node.learning.prediction import Matrix, Questions
from kp_proto.advisor import RISK_FEATURES, Shape
from kp_proto.layout import Weights
from kp_proto.limits import MAX_UNIT_STEPS
from kp_proto.units import ReasoningTrace

FEATURE_SCALE = 384
"""Features and cues are stored as 8-bit multiples of 1/384. A head's features have unit length."""

BLOCK_EXAMPLES = 256
"""The most in a block: few enough to stay in the processor's cache."""


class Choice(NamedTuple):
    """One example, before it is rounded."""

    features: Vector
    cues: Matrix
    answer: NDArray[np.bool_]
    outcome: int


@dataclass(frozen=True)
class Block:
    """Units with the same number of examples. Each array is indexed by unit, then by example."""

    units: NDArray[np.int64]
    """The position of each unit in the input."""
    features: NDArray[np.int8]
    cues: NDArray[np.uint8]
    answers: NDArray[np.bool_]
    """For each tool, whether it was called."""
    outcomes: NDArray[np.int8]
    """1 where the run failed, -1 where it succeeded, 0 where nobody said."""
    tool_products: NDArray[np.float32]
    """For each pair of a unit's examples, the dot product of their tool features."""
    risk_products: NDArray[np.float32]

    @classmethod
    def of(cls, unit: int, choices: Sequence[Choice]) -> "Block":
        features, cues, answers, outcomes = (np.array([part]) for part in zip(*choices, strict=True))
        rounded = np.rint(features * FEATURE_SCALE).clip(-127, 127)
        for_tools, for_risk = rounded[..., :-RISK_FEATURES], rounded[..., -RISK_FEATURES:]
        return cls(
            np.array([unit]),
            rounded.astype(np.int8),
            np.rint(cues * FEATURE_SCALE).astype(np.uint8),
            answers,
            outcomes.astype(np.int8),
            for_tools @ for_tools.mT,
            for_risk @ for_risk.mT,
        )

    @property
    def length(self) -> int:
        return int(self.features.shape[1])


@dataclass(frozen=True)
class Table:
    """The arrays of a Block, with one example a row."""

    tools: tuple[str, ...]
    units: NDArray[np.int64]
    stored: NDArray[np.int8]
    cues: NDArray[np.uint8]
    answers: NDArray[np.bool_]
    outcomes: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.int64]) -> "Table":
        return Table(
            self.tools,
            self.units[rows],
            self.stored[rows],
            self.cues[rows],
            self.answers[rows],
            self.outcomes[rows],
        )

    def sample(self, most: int) -> "Table":
        """At most so many rows, evenly spread."""
        return self[np.linspace(0, len(self) - 1, min(most, len(self)), dtype=np.int64)]

    def features(self) -> Matrix:
        return self.stored * np.float32(1 / FEATURE_SCALE)

    def questions(self) -> Questions:
        return Questions(self.tools, self.features(), self.cues * np.float32(1 / FEATURE_SCALE))


@dataclass(frozen=True)
class Examples:
    shape: Shape
    prior: Weights
    unit_count: int
    blocks: Sequence[Block]

    def __len__(self) -> int:
        return self.unit_count

    def table(self) -> Table:
        return Table(
            self.shape.tools,
            np.concatenate([block.units.repeat(block.length) for block in self.blocks]),
            np.concatenate([unit for block in self.blocks for unit in block.features]),
            np.concatenate([unit for block in self.blocks for unit in block.cues]),
            np.concatenate([unit for block in self.blocks for unit in block.answers]),
            np.concatenate([block.outcomes.ravel() for block in self.blocks]),
        )


def examples_of(units: Iterable[Sequence[ReasoningTrace]], shape: Shape, encoder: Encoder) -> Examples:
    """Featurise a stream of privacy units, each a conversation's traces in order."""
    names = ToolNames(shape.tools, encoder)
    blocks: list[Block] = []
    waiting: defaultdict[int, list[Block]] = defaultdict(list)
    count = 0
    for count, traces in enumerate(units, 1):
        # An error that escaped would tell the coordinator about one unit, with no noise.
        try:
            choices = list(islice(_choices(traces, names), MAX_UNIT_STEPS))
        except Exception:
            continue
        if choices:
            block = Block.of(count - 1, choices)
            waiting[block.length].append(block)
            if len(waiting[block.length]) == BLOCK_EXAMPLES // block.length:
                blocks.append(_join(waiting.pop(block.length)))
    blocks.extend(map(_join, waiting.values()))
    return Examples(shape, prior_of(shape, encoder), count, blocks)


def _choices(traces: Sequence[ReasoningTrace], names: ToolNames) -> Iterator[Choice]:
    context, columns = Context(names), names.columns
    for number, trace in enumerate(traces, 1):
        outcome = 0 if trace.metadata.x_outcome_unknown else -1 if trace.metadata.success else 1
        if not any(step.x_role for step in trace.steps):
            context.hear(trace.task.objective)
        calls: defaultdict[int, list[int]] = defaultdict(list)
        opening: dict[int, int] = {}
        for position, step in enumerate(trace.steps):
            # A message's text names the tools that it calls, so its example is taken before that text.
            first = position if step.x_group is None else opening.setdefault(step.x_group, position)
            if step.type == "tool_call" and step.tool is not None and step.tool.name in columns:
                calls[first].append(columns[step.tool.name])
        end = max(calls, default=-1) + 1 if number == len(traces) else None
        for position, step in enumerate(trace.steps[:end]):
            if position in calls:
                answer = np.zeros(len(columns), np.bool_)
                answer[calls[position]] = True
                yield Choice(context.features(), context.cues(), answer, outcome)
            context.add(step)


def _join(blocks: list[Block]) -> Block:
    return Block(*map(np.concatenate, zip(*(vars(block).values() for block in blocks), strict=True)))
