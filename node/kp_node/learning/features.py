"""Training examples: one for each time that an agent chose its next tools.

A unit's examples depend on that unit alone (promise 4).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from kp_node.learning.context import Context, Vector, prior_of
from kp_node.learning.encoder import Encoder
from kp_proto.advisor import Shape, Weights
from kp_proto.limits import MAX_UNIT_STEPS
from kp_proto.units import ReasoningTrace

FEATURE_SCALE = 384
"""Features are stored as 8-bit multiples of 1/384. A head's have unit length, so each is small."""

_BLOCK_EXAMPLES = 256  # Few enough to stay in the processor's cache as float64


@dataclass(frozen=True)
class Block:
    """Units with the same number of examples. Each array is indexed by unit, then by example."""

    units: NDArray[np.int64]
    """The position of each unit in the input."""
    features: NDArray[np.int8]
    answers: NDArray[np.bool_]
    """For each tool, whether it was called."""
    outcomes: NDArray[np.int8]
    """1 where the run failed, -1 where it succeeded, 0 where nobody said."""

    @property
    def length(self) -> int:
        return int(self.features.shape[1])

    @property
    def capacity(self) -> int:
        return _BLOCK_EXAMPLES // self.length

    def __getitem__(self, units: slice | NDArray[np.bool_]) -> "Block":
        return Block(self.units[units], self.features[units], self.answers[units], self.outcomes[units])


@dataclass(frozen=True)
class Table:
    """The arrays of a Block, with one example a row."""

    tools: tuple[str, ...]
    units: NDArray[np.int64]
    stored: NDArray[np.int8]
    answers: NDArray[np.bool_]
    outcomes: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.int64]) -> "Table":
        return Table(self.tools, self.units[rows], self.stored[rows], self.answers[rows], self.outcomes[rows])

    def features(self) -> NDArray[np.float32]:
        return self.stored * np.float32(1 / FEATURE_SCALE)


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
            np.concatenate([unit for block in self.blocks for unit in block.answers]),
            np.concatenate([block.outcomes.ravel() for block in self.blocks]),
        )

    def batches(self, active: NDArray[np.bool_]) -> Iterator[Block]:
        """The active units, in the very blocks that they would form if there were no others."""
        for _, blocks in groupby(self.blocks, key=lambda block: block.length):
            held: list[Block] = []
            for block in blocks:
                chosen = active[block.units]
                held.append(block if chosen.all() else block[chosen])
                if sum(len(part.units) for part in held) >= block.capacity:
                    joined = _join(held)
                    yield joined[: block.capacity]
                    held = [joined[block.capacity :]] if len(joined.units) > block.capacity else []
            if any(len(part.units) for part in held):
                yield _join(held)


def examples_of(units: Iterable[Sequence[ReasoningTrace]], shape: Shape, encoder: Encoder) -> Examples:
    """Featurise a stream of privacy units, each a conversation's traces in order."""
    columns = {tool: column for column, tool in enumerate(shape.tools)}
    blocks: list[Block] = []
    waiting: defaultdict[int, list[Block]] = defaultdict(list)
    count = 0
    for count, traces in enumerate(units, 1):
        # An error that escaped would tell the coordinator about one unit, with no noise.
        try:
            choices = list(islice(_choices(traces, columns, encoder), MAX_UNIT_STEPS))
        except Exception:
            continue
        if choices:
            block = _block_of(count - 1, choices)
            waiting[block.length].append(block)
            if len(waiting[block.length]) == block.capacity:
                blocks.append(_join(waiting.pop(block.length)))
    blocks.extend(map(_join, waiting.values()))
    return Examples(shape, prior_of(shape, encoder), count, sorted(blocks, key=lambda block: block.length))


_Choice = tuple[Vector, NDArray[np.bool_], int]


def _choices(
    traces: Sequence[ReasoningTrace], columns: Mapping[str, int], encoder: Encoder
) -> Iterator[_Choice]:
    context = Context(encoder)
    for trace in traces:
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
        for position, step in enumerate(trace.steps):
            if position in calls:
                answer = np.zeros(len(columns), np.bool_)
                answer[calls[position]] = True
                yield context.features(), answer, outcome
            context.add(step)


def _block_of(unit: int, choices: list[_Choice]) -> Block:
    features, answers, outcomes = zip(*choices, strict=True)
    stored = np.rint(np.array([features]) * FEATURE_SCALE).clip(-127, 127).astype(np.int8)
    return Block(np.array([unit]), stored, np.array([answers]), np.array([outcomes], np.int8))


def _join(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    return Block(*map(np.concatenate, zip(*(vars(block).values() for block in blocks), strict=True)))
