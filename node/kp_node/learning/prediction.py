"""What one model's weights say about a batch of feature vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kp_proto.advisor import Shape, Weights

Matrix = NDArray[np.float32]


@dataclass(frozen=True)
class Prediction:
    tools: tuple[str, ...]
    probabilities: Matrix
    risks: Matrix | None
    """None when no known outcome has trained the model."""

    @classmethod
    def of(cls, shape: Shape, weights: Weights, features: Matrix) -> Self:
        for_tools, for_risk = np.hsplit(features, [shape.tool_features])
        risk_head = shape.risk_head(weights)
        risks = sigmoid(for_risk @ risk_head) if risk_head.any() else None
        return cls(shape.tools, softmax(for_tools @ shape.rows(weights).T), risks)

    def over(self, tools: Sequence[str]) -> Matrix:
        """The probabilities of `tools`, with zero for those that the model does not know."""
        columns = {tool: column for column, tool in enumerate(self.tools)}
        padded = np.concatenate([self.probabilities, np.zeros_like(self.probabilities[:, :1])], axis=1)
        return padded[:, [columns.get(tool, -1) for tool in tools]]


def softmax(logits: Matrix) -> Matrix:
    powers: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def sigmoid(logits: Matrix) -> Matrix:
    chances: Matrix = (1 + np.tanh(logits / 2)) / 2
    return chances
