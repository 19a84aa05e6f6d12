"""The accuracy peer: Opacus at each site, FedAvg between them, at the product's ε, δ and privacy unit.

In a round each site takes one DP-SGD step on all its units, with noise enough for itself alone, and the
server averages the models by the sites' sizes. That is one step on the pooled units with the sites' noises
added up, which is how it is computed here. The server may use momentum.

The peer is favoured: its noise comes from Opacus's tightest accountant, it has no risk head to pay for, and
its settings are chosen for each set and ε on the held-out runs of a split that is then reported.
"""

import json
import math
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import torch
from opacus.accountants.utils import get_noise_multiplier

from benchmarks.peers.opacus_model import OpacusModel, batches_of
from benchmarks.peers.options import Options, side_by_side
from benchmarks.peers.splits import Json, Split
from kp_node.learning.features import Examples
from kp_node.learning.prediction import Heads
from kp_proto.layout import Weights

EPSILONS, DELTA, ROUNDS = (1, 4), 1e-6, 40

_TUNED = Path(__file__).with_name("fedavg_settings.json")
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


def tuned(name: str, epsilon: int) -> Settings:
    chosen = json.loads(_TUNED.read_text())[name][str(epsilon)]
    return Settings(*(chosen[field] for field in Settings._fields))


def train(examples: Examples, sites: int, epsilon: int, settings: Settings, seed: int) -> Weights:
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


def measure(options: Options) -> Json:
    """Tune the peer, and keep its settings for later runs."""
    found = side_by_side(partial(_tune, options.reference, name, options.seeds[0]) for name in options.sets)
    settings = dict(zip(options.sets, found, strict=True))
    earlier = json.loads(_TUNED.read_text()) if _TUNED.exists() else {}
    _TUNED.write_text(json.dumps(earlier | settings, indent=2) + "\n")
    return settings


def _tune(reference: Path, name: str, seed: int, scratch: Path) -> Json:
    """Climb a grid of powers of two, until no neighbour is better."""
    split = Split.make(reference, name, seed, scratch)
    examples, shape = split.examples(split.training_runs()), split.shape
    exam = split.examples(run for run in split.held_out_runs() if run["success"] is not False).table()
    questions = exam.questions()

    @cache
    def top1(epsilon: int, settings: Settings) -> float:
        weights = train(examples, len(split.logs), epsilon, settings, seed)
        first = Heads.of(shape, weights, shape.tools, examples.prior).logits(questions).argmax(axis=1)
        return round(100 * float(exam.answers[range(len(exam)), first].mean()), 1)

    chosen = {}
    for epsilon in EPSILONS:
        score, best = partial(top1, epsilon), Settings(step=epsilon, clip=0.25, momentum=0.9)
        while better := next((other for other in best.neighbours() if score(other) > score(best)), None):
            best = better
        chosen[str(epsilon)] = best._asdict() | {"top1": score(best)}
    return chosen


@cache
def _noise_multiplier(epsilon: int) -> float:
    with warnings.catch_warnings(action="ignore"):  # of the logarithm of 0, at a sampling rate of 1
        return float(
            get_noise_multiplier(
                target_epsilon=epsilon, target_delta=DELTA, sample_rate=1, steps=ROUNDS, accountant="prv"
            )
        )
