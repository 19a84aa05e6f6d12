"""What a history says about each tool in particular, such as that the dialogue names it.

Every tool shares one weight for each cue. All examples train those few weights, so they are learned through
noise that drowns a rare tool's own row.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from kp_node.base.encoder import Encoder

Vector = NDArray[np.float32]

_NAMED, _CALLED = 0.6, 0.3  # The greatest value of a cue from the dialogue, and of one from the calls
_TURN_DECAY = 0.5
_UNRELATED = 0.25  # The cosine up to which two words do not match at all
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def words_of(tools: Iterable[str]) -> str:
    return _WORD_BREAK.sub(" ", " ".join(sorted(tools)))


class ToolNames:
    """What follows from a tool list and the encoder, which are both public."""

    def __init__(self, tools: Sequence[str], encoder: Encoder) -> None:
        self.tools, self.encoder = tuple(tools), encoder
        self.columns = {tool: column for column, tool in enumerate(tools)}
        names = [encoder.tokens(words_of([tool])) for tool in tools]
        self.vectors = np.array([encoder.mean(name) for name in names])
        words = sorted({word for name in names for word in name})
        parts = np.array([np.isin(words, name) for name in names], np.bool_, ndmin=2) * encoder.weights(words)
        self._parts = parts / parts.sum(axis=1, keepdims=True).clip(min=1e-9) / np.float32(255)
        self._matches = np.concatenate(
            [
                (255 * ((cosines - _UNRELATED) / (1 - _UNRELATED)).clip(0, 1)).round().astype(np.uint8)
                for cosines in encoder.cosines(words)
            ]
        )

    def named_by(self, tokens: list[int]) -> Vector:
        """For each tool, from 0 to 1: how much of its name has a like word among the tokens."""
        named: Vector = self._parts @ self._matches.take(tokens, axis=0).max(axis=0, initial=0)
        return named


class Cues:
    def __init__(self, names: ToolNames) -> None:
        self._names = names
        self._named, self._last, self._before, self._used, self._served = np.zeros(
            (5, len(names.tools)), np.float32
        )
        self._turns = 0.0

    def hear(self, tokens: list[int]) -> None:
        self._turns = _TURN_DECAY * self._turns + 1
        self._named += (self._names.named_by(tokens) - self._named) / self._turns

    def begin_request(self) -> None:
        self._served[:] = 0

    def begin_calls(self) -> None:
        self._before, self._last = self._last, np.zeros_like(self._last)

    def call(self, tool: str) -> None:
        if (column := self._names.columns.get(tool)) is not None:
            self._last[column] = self._used[column] = self._served[column] = 1

    def values(self, spoken: bool) -> NDArray[np.float32]:
        """A row for each cue and a column for each tool."""
        vectors = self._names.vectors
        work = self._used @ vectors
        akin = (vectors @ work).clip(min=0) / max(float(work @ work) ** 0.5, 1e-9)
        values = np.array(
            [
                self._named,
                self._named * (1 - self._served),
                self._last * spoken,
                self._last * (not spoken),
                self._last * self._before,
                self._used,
                akin * (1 - self._used),
            ]
        )
        values[:2] *= _NAMED
        values[2:] *= _CALLED
        return values
