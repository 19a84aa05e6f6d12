"""Fits a model's heads to examples, with no noise: Nesterov's method on the shared model's losses."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from kp_node.learning.features import FEATURE_SCALE, ReplyBlock, Table
from kp_node.learning.prediction import Heads, Matrix, sigmoid, softmax
from kp_proto.advisor import RISK_FEATURES

_BATCH, _PASSES, _MIN_STEPS = 1024, 8, 50  # Stopping early keeps the model from overfitting
_MOMENTUM, _TOOL_STEP, _RISK_STEP, _REPLY_STEP = 0.9, 10.0, 1.0, 10.0

_Rows = NDArray[np.int64] | None
"""The examples of one step, or None for all of them."""


def fit_calls(table: Table, start: Heads) -> Heads:
    """The tool head and the risk head."""
    whole = table.questions() if len(table) <= _BATCH else None

    def slopes(rows: _Rows, weights: list[Matrix]) -> list[Matrix]:
        batch = table if rows is None else table[rows]
        questions, heads = whole or batch.questions(), Heads(weights[0], weights[1], weights[2], start.reply)
        for_tools, for_risk = np.hsplit(questions.features, [-RISK_FEATURES])
        logits = heads.logits(questions)
        tools = _TOOL_STEP * (softmax(logits) - softmax(np.where(batch.answers, logits, -np.inf)))
        risk = _RISK_STEP * (sigmoid(for_risk @ heads.risk) - (batch.outcomes > 0)) * (batch.outcomes != 0)
        return [tools.T @ for_tools, (questions.cues @ tools[..., None]).sum(axis=0)[:, 0], risk @ for_risk]

    rows, cues, risk = _descend(slopes, [start.rows, start.cues, start.risk], len(table))
    return Heads(rows, cues, risk, start.reply)


def fit_replies(blocks: Sequence[ReplyBlock]) -> Matrix:
    stored = np.concatenate([unit for block in blocks for unit in block.features])
    replied = np.concatenate([block.replied.ravel() for block in blocks]) > 0
    counts = np.concatenate([block.weights.repeat(block.length) for block in blocks]).astype(np.float32)
    counts *= _REPLY_STEP / counts.mean()

    def slopes(rows: _Rows, weights: list[Matrix]) -> list[Matrix]:
        batch = slice(None) if rows is None else rows
        features = stored[batch] * np.float32(1 / FEATURE_SCALE)
        return [(counts[batch] * (sigmoid(features @ weights[0]) - replied[batch])) @ features]

    return _descend(slopes, [np.zeros(stored.shape[1], np.float32)], len(stored))[0]


def _descend(
    slopes: Callable[[_Rows, list[Matrix]], list[Matrix]], start: list[Matrix], examples: int
) -> list[Matrix]:
    """`slopes` gives the gradients summed over a batch, each times its step size."""
    weights, velocities = [part.copy() for part in start], [np.zeros_like(part) for part in start]
    generator = np.random.default_rng(0)
    # Where examples are alike a full step overshoots, so the steps fade and the weights settle.
    for fade in np.linspace(2, 0, max(_MIN_STEPS, _PASSES * examples // _BATCH)).clip(max=1).tolist():
        rows = generator.choice(examples, _BATCH, replace=False) if examples > _BATCH else None
        for part, velocity in zip(weights, velocities, strict=True):
            velocity *= _MOMENTUM
            part += velocity
        for part, velocity, slope in zip(weights, velocities, slopes(rows, weights), strict=True):
            slope *= fade / min(examples, _BATCH)
            velocity -= slope
            part -= slope
    return weights
