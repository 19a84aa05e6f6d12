"""Training examples: which tools an agent called next, and whether it replied instead.

A conversation's examples depend on that conversation alone (promise 4).
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from kp_node.learning.context import Context
from kp_node.learning.decisions import decisions_of, replay, spread
from kp_node.learning.prediction import Matrix, Questions
from kp_node.learning.toolset import Toolset, Vector
from kp_proto.advisor import RISK_FEATURES, Shape
from kp_proto.limits import MAX_UNIT_STEPS
from kp_proto.units import ReasoningTrace

FEATURE_SCALE = 384
"""Features and cues are stored as 8-bit multiples of 1/384. A head's features have unit length."""

BLOCK_EXAMPLES = 256
"""The most in a block: few enough to stay in the processor's cache."""

REPLY_EXAMPLES = 16
"""The most decisions of one conversation that train the reply head."""

FAILED_WEIGHT = 0.5
"""What a failed run counts for in learning when to reply. Such runs often stop too soon or too late."""


class Choice(NamedTuple):
    """One example for the tool head and the risk head, before it is rounded."""

    features: Vector
    cues: Matrix
    answer: NDArray[np.bool_]
    outcome: int


@dataclass(frozen=True)
class _Block:
    """Conversations with the same number of examples. Arrays are indexed by conversation, then by example."""

    units: NDArray[np.int64]
    """The position of each conversation in the input."""
    features: NDArray[np.int8]

    @property
    def length(self) -> int:
        return int(self.features.shape[1])

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))


@dataclass(frozen=True)
class Block(_Block):
    cues: NDArray[np.uint8]
    answers: NDArray[np.bool_]
    """For each tool, whether it was called."""
    outcomes: NDArray[np.int8]
    """1 where the run failed, -1 where it succeeded, 0 where nobody said."""
    tool_products: NDArray[np.float32]
    """For each pair of a conversation's examples, the dot product of their tool features."""
    risk_products: NDArray[np.float32]

    @classmethod
    def of(cls, unit: int, choices: Sequence[Choice]) -> Self:
        features, cues, answers, outcomes = (np.array([part]) for part in zip(*choices, strict=True))
        rounded = _rounded(features)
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


@dataclass(frozen=True)
class ReplyBlock(_Block):
    replied: NDArray[np.int8]
    """1 where the agent replied, -1 where it called."""
    weights: NDArray[np.float64]
    """What each conversation counts for, up to 1."""
    products: NDArray[np.float32]

    @classmethod
    def of(cls, unit: int, features: Sequence[Vector], replied: Sequence[bool], failed: bool) -> Self:
        rounded = _rounded(np.array([features]))
        signs = np.where([replied], 1, -1).astype(np.int8)
        weights = np.array([FAILED_WEIGHT if failed else 1.0])
        return cls(np.array([unit]), rounded.astype(np.int8), signs, weights, rounded @ rounded.mT)


@dataclass(frozen=True)
class Table:
    """The arrays of a Block, with one example a row."""

    units: NDArray[np.int64]
    stored: NDArray[np.int8]
    cues: NDArray[np.uint8]
    answers: NDArray[np.bool_]
    outcomes: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.int64]) -> "Table":
        return Table(*(array[rows] for array in vars(self).values()))

    def sample(self, most: int) -> "Table":
        """At most so many rows, evenly spread."""
        return self[np.linspace(0, len(self) - 1, min(most, len(self)), dtype=np.int64)]

    def questions(self) -> Questions:
        scale = np.float32(1 / FEATURE_SCALE)
        return Questions(self.stored * scale, self.cues * scale, None)


@dataclass(frozen=True)
class Examples:
    shape: Shape
    """Of the toolset, which may hold only some of a shared model's tools."""
    prior: Matrix
    unit_count: int
    blocks: Sequence[Block]
    replies: Sequence[ReplyBlock]
    """Only of conversations that are in `blocks`."""

    def __len__(self) -> int:
        return self.unit_count

    @property
    def units(self) -> NDArray[np.int64]:
        """The positions of the conversations that can add something."""
        return np.sort(np.concatenate([np.empty(0, np.int64), *(block.units for block in self.blocks)]))

    def table(self) -> Table:
        return table_of(self.blocks)


def examples_of(conversations: Iterable[Sequence[ReasoningTrace]], toolset: Toolset) -> Examples:
    """Featurise a stream of conversations, each its traces in order."""
    shape = Shape(toolset.names, toolset.encoder.id)
    calls, replies, count = _Packer[Block](), _Packer[ReplyBlock](), 0
    for count, traces in enumerate(conversations, 1):
        if found := blocks_of(count - 1, traces, toolset):
            calls.add(found[0])
            replies.add(found[1])
    return Examples(shape, toolset.prior, count, calls.blocks(), replies.blocks())


def blocks_of(
    unit: int, traces: Sequence[ReasoningTrace], toolset: Toolset
) -> tuple[Block, ReplyBlock] | None:
    """One conversation's examples, or None if it calls none of the tools."""
    # An error that escaped would tell the coordinator about one conversation, with no noise.
    try:
        return _blocks_of(unit, traces, toolset)
    except Exception:
        return None


def join(parts: Sequence[tuple[Examples, NDArray[np.int64]]]) -> Examples:
    """Merge examples of one toolset. Each array gives a conversation's new position, or -1 to drop it."""
    calls, replies = _Packer[Block](), _Packer[ReplyBlock]()
    for examples, positions in parts:
        for block in examples.blocks:
            calls.add(_moved(block, positions))
        for reply_block in examples.replies:
            replies.add(_moved(reply_block, positions))
    count = max(int(positions.max(initial=-1)) for _, positions in parts) + 1
    return replace(parts[0][0], unit_count=count, blocks=calls.blocks(), replies=replies.blocks())


def table_of(blocks: Sequence[Block]) -> Table:
    """In the order of the conversations."""
    table = Table(
        np.concatenate([block.units.repeat(block.length) for block in blocks]),
        np.concatenate([unit for block in blocks for unit in block.features]),
        np.concatenate([unit for block in blocks for unit in block.cues]),
        np.concatenate([unit for block in blocks for unit in block.answers]),
        np.concatenate([block.outcomes.ravel() for block in blocks]),
    )
    return table[table.units.argsort(kind="stable")]


def _blocks_of(
    unit: int, traces: Sequence[ReasoningTrace], toolset: Toolset
) -> tuple[Block, ReplyBlock] | None:
    columns, decisions = toolset.columns, decisions_of(traces)
    usable = [decision for decision in decisions if any(name in columns for name in decision.called)]
    if not usable:
        return None
    for_tools, for_reply = spread(usable, MAX_UNIT_STEPS), spread(decisions, REPLY_EXAMPLES)
    outcomes = [
        0 if trace.metadata.x_outcome_unknown else -1 if trace.metadata.success else 1 for trace in traces
    ]
    context, choices, features, replied = Context(toolset.encoder), [], [], []
    for decision in replay(traces, sorted(for_tools | for_reply), context):
        if decision in for_tools:
            answer = np.zeros(len(toolset), np.bool_)
            answer[[columns[name] for name in decision.called if name in columns]] = True
            choices.append(
                Choice(context.features(toolset), context.cues(toolset), answer, outcomes[decision.trace])
            )
        if decision in for_reply:
            features.append(context.reply_features(toolset))
            replied.append(not decision.called)
    return Block.of(unit, choices), ReplyBlock.of(unit, features, replied, 1 in outcomes)


def _rounded(features: Matrix) -> Matrix:
    rounded: Matrix = np.rint(features * FEATURE_SCALE).clip(-127, 127)
    return rounded


_AnyBlock = TypeVar("_AnyBlock", bound=_Block)


def _moved(block: _AnyBlock, positions: NDArray[np.int64]) -> _AnyBlock:
    block = replace(block, units=positions[block.units])
    return block if (kept := block.units >= 0).all() else block[kept]


class _Packer(Generic[_AnyBlock]):
    """Gathers conversations with the same number of examples into blocks of at most BLOCK_EXAMPLES."""

    def __init__(self) -> None:
        self._full: list[_AnyBlock] = []
        self._waiting: defaultdict[int, list[_AnyBlock]] = defaultdict(list)
        self._counts: defaultdict[int, int] = defaultdict(int)

    def add(self, block: _AnyBlock) -> None:
        length, count = block.length, len(block.units)
        if not count:
            return
        if (self._counts[length] + count) * length > BLOCK_EXAMPLES:
            self._full.append(self._merged(self._waiting.pop(length)))
            self._counts[length] = 0
        self._waiting[length].append(block)
        self._counts[length] += count

    def blocks(self) -> list[_AnyBlock]:
        return [*self._full, *map(self._merged, self._waiting.values())]

    def _merged(self, blocks: list[_AnyBlock]) -> _AnyBlock:
        if len(blocks) == 1:
            return blocks[0]
        arrays = zip(*(vars(block).values() for block in blocks), strict=True)
        return type(blocks[0])(*map(np.concatenate, arrays))
