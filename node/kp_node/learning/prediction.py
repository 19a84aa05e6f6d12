"""What one model's weights say about a batch of questions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kp_proto.advisor import Shape
from kp_proto.layout import Weights

Matrix = NDArray[np.float32]


@dataclass(frozen=True)
class Questions:
    tools: tuple[str, ...]
    features: Matrix
    cues: Matrix
    """Indexed by question, cue and tool."""


@dataclass(frozen=True)
class Prediction:
    tools: tuple[str, ...]
    probabilities: Matrix
    risks: Matrix | None
    """None when no known outcome has trained the model."""

    @classmethod
    def of(cls, shape: Shape, weights: Weights, questions: Questions) -> Self:
        for_tools, for_risk = np.hsplit(questions.features, [shape.tool_features])
        cued = _select(shape.cues(weights) @ questions.cues, questions.tools, shape.tools)
        risk_head = shape.risk_head(weights)
        risks = sigmoid(for_risk @ risk_head) if risk_head.any() else None
        return cls(shape.tools, softmax(for_tools @ shape.rows(weights).T + cued), risks)

    def over(self, tools: Sequence[str]) -> Matrix:
        """The probabilities of `tools`, with zero for those that the model does not know."""
        return _select(self.probabilities, self.tools, tools)

    def tempered(self, temperature: float | Matrix) -> Self:
        """The same ranking, less sure of itself if `temperature` is over 1."""
        logits = np.log(self.probabilities.clip(min=np.finfo(np.float32).tiny))
        return replace(self, probabilities=softmax(logits / np.asarray(temperature, np.float32)))


def _select(values: Matrix, tools: Sequence[str], wanted: Sequence[str]) -> Matrix:
    columns = {tool: column for column, tool in enumerate(tools)}
    padded = np.concatenate([values, np.zeros_like(values[:, :1])], axis=1)
    return padded[:, [columns.get(tool, -1) for tool in wanted]]


def softmax(logits: Matrix) -> Matrix:
    powers: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def sigmoid(logits: Matrix) -> Matrix:
    chances: Matrix = (1 + np.tanh(logits / 2)) / 2
    return chances
