"""The model that a node trains on its own traces alone. Nothing here leaves the node or feeds what does."""

import io
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from kp_node.learning.context import prior_of
from kp_node.learning.encoder import Encoder
from kp_node.learning.features import Table, examples_of
from kp_node.learning.mixing import Experience, Mix, beats_chance, choose_mix, hits
from kp_node.learning.prediction import Matrix, Prediction, sigmoid, softmax
from kp_proto.advisor import Shape, Weights
from kp_proto.limits import MAX_NAME_LENGTH, MAX_TOOLS
from kp_proto.units import ReasoningTrace

_HOLD_OUT_EVERY = 5
_BATCH, _PASSES, _MIN_STEPS = 2048, 10, 50
_MOMENTUM, _TOOL_STEP, _RISK_STEP = 0.9, 10.0, 1.0


@dataclass(frozen=True)
class HeldOut:
    """The share of right first answers, from 0 to 1, on examples that the local model had not seen."""

    examples: int
    local: float
    shared: float | None
    mixed: float


@dataclass(frozen=True)
class LocalModel:
    shape: Shape
    weights: Weights
    """With the prior already added."""
    experience: Experience
    mix: Mix
    held_out: HeldOut | None
    """None when there were too few units to hold any out."""

    def mixed_with(self, shared: Prediction, features: Matrix) -> Prediction:
        local = Prediction.of(self.shape, self.weights, features)
        return self.mix.apply(local, shared, self.experience.familiarity(features, shared))

    def to_bytes(self) -> bytes:
        held_out = self.held_out and asdict(self.held_out)
        header = json.dumps([self.shape.tools, self.shape.encoder, asdict(self.mix), held_out]).encode()
        saved, experience = io.BytesIO(), self.experience
        np.savez(
            saved, header=header, weights=self.weights, calls=experience.calls, landmarks=experience.landmarks
        )
        return saved.getvalue()

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        with np.load(io.BytesIO(saved), allow_pickle=False) as arrays:
            tools, encoder, mix, held_out = json.loads(arrays["header"].item())
            shape = Shape(tuple(tools), encoder)
            experience = Experience(shape.tools, arrays["calls"], arrays["landmarks"])
            return cls(shape, arrays["weights"], experience, Mix(**mix), held_out and HeldOut(**held_out))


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
    table = examples.table()
    held = table.units % _HOLD_OUT_EVERY == _HOLD_OUT_EVERY - 1
    weights, mix, held_out, knows_risk = examples.prior, Mix(), None, False
    if held.any() and not held.all():
        seen, unseen = table[~held], table[held]
        weights = _fit(shape, seen, weights)
        features = unseen.features()
        local = Prediction.of(shape, weights, features)
        knows_risk = beats_chance(local, unseen)
        accuracy = float(hits(local, unseen).mean())
        held_out = HeldOut(len(unseen), accuracy, None, accuracy)
        if shared is not None:
            theirs = Prediction.of(shared[0], shared[1] + prior_of(shared[0], encoder), features)
            familiarity = Experience.of(seen, encoder.width).familiarity(features, theirs)
            mix = choose_mix(local, theirs, familiarity, unseen)
            mixed = float(hits(mix.apply(local, theirs, familiarity), unseen).mean())
            held_out = replace(held_out, shared=float(hits(theirs, unseen).mean()), mixed=mixed)
    weights = _fit(shape, table, weights)
    if not knows_risk:
        shape.risk_head(weights)[:] = 0
    return LocalModel(shape, weights, Experience.of(table, encoder.width), mix, held_out)


def _tools_seen(units: Sequence[Sequence[ReasoningTrace]]) -> list[str]:
    steps = (step for unit in units for trace in unit for step in trace.steps if step.type == "tool_call")
    calls = Counter(step.tool.name for step in steps if step.tool)
    return [name for name, _ in calls.most_common() if 1 <= len(name) <= MAX_NAME_LENGTH]


def _fit(shape: Shape, table: Table, start: Weights) -> Weights:
    """Nesterov's method on the shared model's loss. Stopping early keeps it from overfitting."""
    weights, velocity = start.copy(), np.zeros_like(start)
    generator = np.random.default_rng(0)
    for _ in range(max(_MIN_STEPS, _PASSES * len(table) // _BATCH)):
        batch = table[generator.permutation(len(table))[:_BATCH]]
        for_tools, for_risk = np.hsplit(batch.features(), [shape.tool_features])
        velocity *= _MOMENTUM
        ahead = weights + velocity
        logits = for_tools @ shape.rows(ahead).T
        tools = softmax(logits) - softmax(np.where(batch.answers, logits, -np.inf))
        risk = (sigmoid(for_risk @ shape.risk_head(ahead)) - (batch.outcomes > 0)) * (batch.outcomes != 0)
        shape.rows(velocity)[:] -= _TOOL_STEP / len(batch) * (tools.T @ for_tools)
        shape.risk_head(velocity)[:] -= _RISK_STEP / len(batch) * (risk @ for_risk)
        weights += velocity
    return weights
