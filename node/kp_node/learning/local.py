"""The model that a node trains on its own traces alone, and how it mixes that with the shared one.

This keeps promise 6. Nothing here leaves the node or feeds what does.
"""

import io
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kp_node.learning.context import prior_of
from kp_node.learning.encoder import Encoder
from kp_node.learning.features import FEATURE_SCALE, Examples, examples_of
from kp_node.learning.prediction import Matrix, Prediction, blend, sigmoid, softmax
from kp_proto.advisor import Shape, Weights
from kp_proto.limits import MAX_NAME_LENGTH, MAX_TOOLS
from kp_proto.units import ReasoningTrace

_HOLD_OUT_EVERY = 5
_LANDMARKS = 1024
_ITERATIONS, _MOMENTUM, _STEP, _RISK_STEP = 50, 0.9, 10.0, 0.1
_SHARES = (1.0, 0.75, 0.5, 0.25)


@dataclass(frozen=True)
class HeldOut:
    """The share of right first answers, from 0 to 1, on examples that the local model had not seen."""

    examples: int
    local: float
    shared: float | None
    mixed: float


@dataclass(frozen=True)
class Mix:
    """The local model's share of an answer, which rises with how familiar the question is."""

    familiarity: Sequence[float] = (0.0, 1.0)
    shares: Sequence[float] = (0.5, 0.5)
    shared_risk: bool = True
    """False when the shared model's risks are no better than chance on this node's traces."""

    def apply(self, local: Prediction, shared: Prediction, familiarity: Matrix) -> Prediction:
        share = np.interp(familiarity, self.familiarity, self.shares).astype(np.float32)
        return blend(local, shared if self.shared_risk else replace(shared, risks=None), share)


@dataclass(frozen=True)
class LocalModel:
    shape: Shape
    weights: Weights
    landmarks: Matrix
    """The dialogue of a sample of the node's examples, against which a question is familiar or not."""
    mix: Mix
    held_out: HeldOut | None
    """None when there were too few units to hold any out."""

    def mixed_with(self, shared: Prediction, features: Matrix) -> Prediction:
        local = Prediction.of(self.shape, self.weights, features)
        return self.mix.apply(local, shared, _familiarity(features, self.landmarks))

    def to_bytes(self) -> bytes:
        held_out = self.held_out and asdict(self.held_out)
        header = json.dumps([self.shape.tools, self.shape.encoder, asdict(self.mix), held_out])
        saved = io.BytesIO()
        np.savez(saved, header=header.encode(), weights=self.weights, landmarks=self.landmarks)
        return saved.getvalue()

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        with np.load(io.BytesIO(saved)) as arrays:
            tools, encoder, mix, held_out = json.loads(arrays["header"].item())
            shape = Shape(tuple(tools), encoder)
            return cls(
                shape, arrays["weights"], arrays["landmarks"], Mix(**mix), held_out and HeldOut(**held_out)
            )


@dataclass(frozen=True)
class _Table:
    """Examples, one a row."""

    features: Matrix
    answers: NDArray[np.bool_]
    outcomes: NDArray[np.int8]
    units: NDArray[np.int64]

    @classmethod
    def of(cls, examples: Examples) -> Self:
        blocks = examples.blocks
        features = np.concatenate([unit for block in blocks for unit in block.features], dtype=np.float32)
        features /= FEATURE_SCALE
        return cls(
            features,
            np.concatenate([unit for block in blocks for unit in block.answers]),
            np.concatenate([block.outcomes.ravel() for block in blocks]),
            np.concatenate([block.units.repeat(block.length) for block in blocks]),
        )

    def __getitem__(self, rows: NDArray[np.bool_]) -> "_Table":
        return _Table(self.features[rows], self.answers[rows], self.outcomes[rows], self.units[rows])


def train_local(
    units: Sequence[Sequence[ReasoningTrace]],
    tools: Sequence[str],
    encoder: Encoder,
    shared: tuple[Shape, Weights] | None,
) -> LocalModel | None:
    """Learn `tools`, or the tools seen if there are none. Returns None when no unit calls any of them."""
    names = tuple(dict.fromkeys(tools or _tools_seen(units)))[:MAX_TOOLS]
    if not names:
        return None
    shape = Shape(names, encoder.id)
    examples = examples_of(units, shape, encoder)
    if not examples.blocks:
        return None
    table = _Table.of(examples)
    held = table.units % _HOLD_OUT_EVERY == _HOLD_OUT_EVERY - 1
    weights, mix, held_out, knows_risk = examples.prior, Mix(), None, False
    if held.any() and not held.all():
        seen, unseen = table[~held], table[held]
        weights = _fit(shape, seen, weights)
        local = Prediction.of(shape, weights, unseen.features)
        knows_risk = _beats_chance(local, unseen)
        accuracy = _accuracy(local, shape, unseen)
        held_out = HeldOut(len(unseen.units), accuracy, None, accuracy)
        if shared is not None:
            other = Prediction.of(shared[0], shared[1] + prior_of(shared[0], encoder), unseen.features)
            familiarity = _familiarity(unseen.features, _landmarks(seen, encoder))
            mix = _choose_mix(local, other, familiarity, shape, unseen)
            mixed = _accuracy(mix.apply(local, other, familiarity), shape, unseen)
            held_out = replace(held_out, shared=_accuracy(other, shape, unseen), mixed=mixed)
    weights = _fit(shape, table, weights)
    if not knows_risk:
        shape.risk_head(weights)[:] = 0
    return LocalModel(shape, weights, _landmarks(table, encoder), mix, held_out)


def _tools_seen(units: Sequence[Sequence[ReasoningTrace]]) -> list[str]:
    calls = Counter(step.tool.name for unit in units for trace in unit for step in trace.steps if step.tool)
    return [name for name, _ in calls.most_common() if 1 <= len(name) <= MAX_NAME_LENGTH]


def _fit(shape: Shape, table: _Table, start: Weights) -> Weights:
    """Nesterov's method on the whole table. Stopping early keeps it from overfitting."""
    weights, velocity = start.copy(), np.zeros_like(start)
    for_tools, for_risk = np.hsplit(table.features, [shape.tool_features])
    step = _STEP / len(table.units)
    for _ in range(_ITERATIONS):
        velocity *= _MOMENTUM
        ahead = weights + velocity
        logits = for_tools @ shape.rows(ahead).T
        tools = softmax(logits) - softmax(np.where(table.answers, logits, -np.inf))
        risk = -table.outcomes * sigmoid(-table.outcomes * (for_risk @ shape.risk_head(ahead)))
        shape.rows(velocity)[:] -= step * (tools.T @ for_tools)
        shape.risk_head(velocity)[:] -= step * _RISK_STEP * (risk @ for_risk)
        weights += velocity
    return weights


def _landmarks(table: _Table, encoder: Encoder) -> Matrix:
    chosen = np.linspace(0, len(table.units) - 1, min(_LANDMARKS, len(table.units)), dtype=int)
    return _directions(table.features[chosen, : encoder.width])


def _familiarity(features: Matrix, landmarks: Matrix) -> Matrix:
    nearest: Matrix = (_directions(features[:, : landmarks.shape[1]]) @ landmarks.T).max(axis=1)
    return nearest


def _directions(vectors: Matrix) -> Matrix:
    directions: Matrix = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    return directions


def _choose_mix(
    local: Prediction, shared: Prediction, familiarity: Matrix, shape: Shape, table: _Table
) -> Mix:
    low, high = np.quantile(familiarity, [0.0, 0.1]).tolist()
    shared_risk = _beats_chance(shared, table)
    mixes = [Mix([low, high], [0.0, share], shared_risk) for share in _SHARES]
    return max(mixes, key=lambda mix: _accuracy(mix.apply(local, shared, familiarity), shape, table))


def _accuracy(prediction: Prediction, shape: Shape, table: _Table) -> float:
    called = Prediction(shape.tools, table.answers.astype(np.float32), None).over(prediction.tools)
    return float(called[np.arange(len(called)), prediction.probabilities.argmax(axis=1)].mean())


def _beats_chance(prediction: Prediction, table: _Table) -> bool:
    """Whether failed runs get higher risks than successful ones, by a one-sided Mann-Whitney test."""
    failed, passed = table.outcomes > 0, table.outcomes < 0
    if prediction.risks is None or not failed.any() or not passed.any():
        return False
    ranked = np.sort(prediction.risks[passed])
    below = ranked.searchsorted(prediction.risks[failed], "left") + ranked.searchsorted(
        prediction.risks[failed], "right"
    )
    area = below.mean() / (2 * len(ranked))
    # The examples of one unit are not independent, so units set the standard error.
    m, n = len(np.unique(table.units[failed])), len(np.unique(table.units[passed]))
    return bool(area > 0.5 + 1.64 * ((m + n + 1) / (12 * m * n)) ** 0.5)
