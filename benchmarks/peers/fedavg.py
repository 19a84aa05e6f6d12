"""The accuracy peer: Opacus at each site, FedAvg between them, at the product's ε, δ and conversations.

In a round each site takes one DP-SGD step on all its runs, with noise enough for itself alone, and the
server averages the models by the sites' sizes. That is one step on the pooled runs with the sites' noises
added up, which is how it is computed here. The server may use momentum.

The peer is favoured. It gets the product's features, every site has the same tool names, its noise comes from
Opacus's tightest accountant, and it pays for no risk head or reply head. Its settings are chosen on the very
runs on which it is then scored.
"""

import math
import warnings
from functools import cache
from typing import NamedTuple

import torch
from opacus.accountants.utils import get_noise_multiplier

from benchmarks.peers.opacus_model import OpacusModel, batches_of
from benchmarks.splits import Json, Split
from kp_node.learning.features import Examples
from kp_node.learning.prediction import Heads
from kp_proto.layout import Weights

DELTA, ROUNDS = 1e-6, 40

_BATCH_STEPS = 1024


class Settings(NamedTuple):
    step: float
    """Along the mean of the clipped gradients, in units of the clipping norm."""
    clip: float
    momentum: float

    def neighbours(self) -> list["Settings"]:
        # Momentum 0.9 lengthens a step about eightfold.
        switched = (self.step * 8, self.clip, 0.0) if self.momentum else (self.step / 8, self.clip, 0.9)
        return [
            *(self._replace(step=self.step * factor) for factor in (2, 0.5)),
            *(self._replace(clip=self.clip * factor) for factor in (2, 0.5)),
            Settings(*switched),
        ]


def train(examples: Examples, sites: int, epsilon: float, settings: Settings, seed: int) -> Weights:
    torch.manual_seed(seed)
    model = OpacusModel(
        examples,
        examples.shape.initial(),
        "ghost",
        settings.clip,
        noise_multiplier=_noise_multiplier(epsilon) * math.sqrt(sites),
        step=settings.step / settings.clip / len(examples),
        momentum=settings.momentum,
    )
    batches = batches_of(examples, _BATCH_STEPS)
    for _ in range(ROUNDS):
        model.step(batches)
    return model.weights()


def tuned(split: Split, epsilon: float) -> Json:
    """Climb a grid of powers of two until no neighbour is better, and give the accuracy at the top."""
    examples, shape = split.examples(split.training), split.shape
    exam = split.examples(run for run in split.held_out if run["success"] is not False).table()
    questions, tried = exam.questions(), {}

    def top1(settings: Settings) -> float:
        if settings not in tried:
            weights = train(examples, split.orgs, epsilon, settings, split.seed)
            first = Heads.of(shape, weights, shape.tools, examples.prior).logits(questions).argmax(axis=1)
            tried[settings] = 100 * float(exam.answers[range(len(exam)), first].mean())
        return tried[settings]

    best = Settings(step=2 * epsilon, clip=0.25, momentum=0.9)
    while better := next((other for other in best.neighbours() if top1(other) > top1(best)), None):
        best = better
    return {"top1": top1(best), "settings": best._asdict(), "settings_tried": len(tried)}


@cache
def _noise_multiplier(epsilon: float) -> float:
    with warnings.catch_warnings(action="ignore"):  # of the logarithm of 0, at a sampling rate of 1
        return float(
            get_noise_multiplier(
                target_epsilon=epsilon, target_delta=DELTA, sample_rate=1, steps=ROUNDS, accountant="prv"
            )
        )
