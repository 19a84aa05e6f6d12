"""The model that a node trains on its own traces alone. Nothing here leaves the node or feeds what does."""

import io
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from kp_node.advice.calibration import Calibration, Ranking, hits
from kp_node.advice.mixing import Experience, Mix, choose_mix
from kp_node.base.encoder import Encoder
from kp_node.learning.context import prior_of
from kp_node.learning.features import Table, examples_of
from kp_node.learning.prediction import Prediction, Questions, sigmoid, softmax
from kp_proto.advisor import Shape
from kp_proto.layout import Weights
from kp_proto.limits import MAX_NAME_LENGTH, MAX_TOOLS
from kp_proto.units import ReasoningTrace

_HOLD_OUT_EVERY = 5
_CALIBRATION_EXAMPLES = 4096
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
    calibration: Calibration
    """Of the shared model."""

    def mixed_with(self, shared: Prediction, questions: Questions) -> Prediction:
        local = Prediction.of(self.shape, self.weights, questions)
        familiarity = self.experience.familiarity(questions.features, shared)
        shared = self.calibration.with_risks_corrected(shared)
        return self.mix.apply(local, shared, familiarity, self.calibration.temperature)

    def to_bytes(self) -> bytes:
        held_out = self.held_out and asdict(self.held_out)
        choices = asdict(self.mix), held_out, asdict(self.calibration)
        header = json.dumps([self.shape.tools, self.shape.encoder, *choices]).encode()
        saved, experience = io.BytesIO(), self.experience
        np.savez(
            saved, header=header, weights=self.weights, calls=experience.calls, landmarks=experience.landmarks
        )
        return saved.getvalue()

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        with np.load(io.BytesIO(saved), allow_pickle=False) as arrays:
            tools, encoder, mix, held_out, calibration = json.loads(arrays["header"].item())
            shape = Shape(tuple(tools), encoder)
            experience = Experience(shape.tools, arrays["calls"], arrays["landmarks"])
            return cls(
                shape,
                arrays["weights"],
                experience,
                Mix(**mix),
                held_out and HeldOut(**held_out),
                Calibration(**calibration),
            )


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
    complete = shared and (shared[0], shared[1] + prior_of(shared[0], encoder))
    held = table.units % _HOLD_OUT_EVERY == _HOLD_OUT_EVERY - 1
    weights, mix, held_out, knows_risk = examples.prior, Mix(), None, False
    if held.any() and not held.all():
        seen, unseen = table[~held], table[held]
        weights = _fit(shape, seen, weights)
        questions = unseen.questions()
        local = Prediction.of(shape, weights, questions)
        knows_risk = Ranking.of(local, unseen).beats_chance
        accuracy = float(hits(local, unseen).mean())
        held_out = HeldOut(len(unseen), accuracy, None, accuracy)
        if complete is not None:
            theirs = Prediction.of(*complete, questions)
            familiarity = Experience.of(seen, encoder.width).familiarity(questions.features, theirs)
            mix = choose_mix(local, theirs, familiarity, unseen)
            mixed = float(hits(mix.apply(local, theirs, familiarity), unseen).mean())
            held_out = replace(held_out, shared=float(hits(theirs, unseen).mean()), mixed=mixed)
    calibration = Calibration()
    if complete is not None:
        # No trace is held out of the shared model, and privacy keeps it from fitting any one, so all serve.
        sample = table.sample(_CALIBRATION_EXAMPLES)
        theirs = Prediction.of(*complete, sample.questions())
        calibration = Calibration.of(theirs, sample)
        mix = replace(mix, shared_risk=Ranking.of(theirs, sample).beats_chance)
    weights = _fit(shape, table, weights)
    if not knows_risk:
        shape.risk_head(weights)[:] = 0
    return LocalModel(shape, weights, Experience.of(table, encoder.width), mix, held_out, calibration)


def _tools_seen(units: Sequence[Sequence[ReasoningTrace]]) -> list[str]:
    steps = (step for unit in units for trace in unit for step in trace.steps if step.type == "tool_call")
    calls = Counter(step.tool.name for step in steps if step.tool)
    return [name for name, _ in calls.most_common() if 1 <= len(name) <= MAX_NAME_LENGTH]


def _fit(shape: Shape, table: Table, start: Weights) -> Weights:
    """Nesterov's method on the shared model's loss. Stopping early keeps it from overfitting."""
    weights, velocity = start.copy(), np.zeros_like(start)
    generator = np.random.default_rng(0)
    # Where examples are alike a full step overshoots, so the steps fade and the weights settle.
    for fade in np.linspace(2, 0, max(_MIN_STEPS, _PASSES * len(table) // _BATCH)).clip(max=1).tolist():
        batch = table[generator.permutation(len(table))[:_BATCH]]
        questions = batch.questions()
        for_tools, for_risk = np.hsplit(questions.features, [shape.tool_features])
        velocity *= _MOMENTUM
        ahead = weights + velocity
        logits = for_tools @ shape.rows(ahead).T + shape.cues(ahead) @ questions.cues
        tools = softmax(logits) - softmax(np.where(batch.answers, logits, -np.inf))
        risk = (sigmoid(for_risk @ shape.risk_head(ahead)) - (batch.outcomes > 0)) * (batch.outcomes != 0)
        scale = fade / len(batch)
        shape.rows(velocity)[:] -= _TOOL_STEP * scale * (tools.T @ for_tools)
        shape.cues(velocity)[:] -= _TOOL_STEP * scale * np.einsum("ect,et->c", questions.cues, tools)
        shape.risk_head(velocity)[:] -= _RISK_STEP * scale * (risk @ for_risk)
        weights += velocity
    return weights
