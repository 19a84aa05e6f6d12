"""What one model's weights say about a batch of questions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kp_node.learning.context import Context
from kp_node.learning.toolset import Toolset
from kp_proto.advisor import RISK_FEATURES, Shape
from kp_proto.layout import Weights

Matrix = NDArray[np.float32]


class Questions(NamedTuple):
    """Each array is indexed by question first."""

    features: Matrix
    cues: Matrix
    reply_features: Matrix | None

    @classmethod
    def of(cls, context: Context, toolset: Toolset) -> Self:
        parts = context.features(toolset), context.cues(toolset), context.reply_features(toolset)
        return cls(*(part[None] for part in parts))

    @classmethod
    def joined(cls, batches: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass(frozen=True)
class Prediction:
    probabilities: Matrix
    """Of each tool, given that the agent calls one."""
    replies: Matrix | None
    risks: Matrix | None
    """Like `replies`, None when nothing has trained that head."""
    strengths: Matrix | None = None
    """The highest logit, which is low for a question unlike those that a model has learned from."""

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Prediction":
        replies, risks = (None if part is None else part[rows] for part in (self.replies, self.risks))
        return Prediction(self.probabilities[rows], replies, risks)

    def tempered(self, temperature: float | Matrix) -> Self:
        """The same ranking, less sure of itself if `temperature` is over 1."""
        powers = self.probabilities ** np.asarray(1 / temperature, np.float32)
        return replace(self, probabilities=powers / powers.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Heads:
    """A model's weights, with the prior added and a row for each column of a toolset."""

    rows: Matrix
    cues: Matrix
    risk: Matrix
    reply: Matrix

    @classmethod
    def of(cls, shape: Shape, weights: Weights, tools: Iterable[str], prior: Matrix) -> Self:
        """The first rows are those of `tools`. Any others have only their prior.

        Weights are learned on top of the prior, so it costs no budget and covers a tool that is new.
        """
        rows = np.zeros((len(prior), shape.tool_features), np.float32)
        places = shape.places(tools)
        rows[: len(places)] = shape.rows(weights)[places]
        rows[:, : prior.shape[1]] += prior
        return cls(rows, *(part(weights).copy() for part in (shape.cues, shape.risk_head, shape.reply_head)))

    def logits(self, questions: Questions) -> Matrix:
        logits: Matrix = questions.features[:, :-RISK_FEATURES] @ self.rows.T + self.cues @ questions.cues
        return logits

    def predict(self, questions: Questions) -> Prediction:
        risks = replies = None
        if self.risk.any():
            risks = sigmoid(questions.features[:, -RISK_FEATURES:] @ self.risk)
        if questions.reply_features is not None and self.reply.any():
            replies = sigmoid(questions.reply_features @ self.reply)
        logits = self.logits(questions)
        return Prediction(softmax(logits), replies, risks, logits.max(axis=1))


def softmax(logits: Matrix) -> Matrix:
    powers: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def sigmoid(logits: Matrix) -> Matrix:
    chances: Matrix = (1 + np.tanh(logits / 2)) / 2
    return chances
