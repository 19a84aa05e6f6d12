"""One sum of clipped gradients over the star split: the product, and Opacus in each of its modes.

Opacus gets float32 batches made beforehand, the best of several batch sizes, and the tool head alone. The
product starts from 8-bit features and their dot products within each conversation, which it works out once a
cycle, and also sums two more heads and the counts. It rounds to whole numbers, so the tool head's sums agree
closely but not exactly, once the product's constant scale is taken out.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.peers.opacus_model import MODES, OpacusModel, batches_of
from benchmarks.peers.options import Options, in_scratch
from benchmarks.splits import Json
from kp_node.learning.gradients import CLIP, clipped_sum

_BATCH_STEPS = (128, 512, 2048)
_REPEATS = 5
_AGREEMENT = 0.02


def measure(options: Options) -> Json:
    return in_scratch(partial(_measure, options))


def _measure(options: Options, scratch: Path) -> Json:
    split = options.split("star", scratch)
    examples, shape = split.examples(split.training), split.shape
    weights = shape.initial()
    shape.rows(weights)[:] = np.random.default_rng(0).normal(size=shape.rows(weights).shape)
    ours = partial(clipped_sum, examples, weights, np.ones(len(examples), np.bool_))
    contenders: dict[tuple[str, int], Callable[[], object]] = {("product", 0): ours}
    total, differences = ours(), []
    expected = np.append(shape.rows(total), shape.cues(total))
    for steps in _BATCH_STEPS:
        batches = batches_of(examples, steps)
        for mode in MODES:
            contenders[mode, steps] = theirs = partial(
                OpacusModel(examples, weights, mode, CLIP).step, batches
            )
            differences.append(_difference(expected, theirs()))
    if max(differences) > _AGREEMENT:
        raise RuntimeError(f"the product's sum and Opacus's differ by {max(differences):.2g} of its length")

    # Taking turns spreads any disturbance over all of them.
    turns = [[_seconds(run) for run in contenders.values()] for _ in range(_REPEATS)]
    seconds = dict(zip(contenders, np.median(turns, axis=0).tolist(), strict=True))
    opacus = {mode: min(seconds[mode, steps] for steps in _BATCH_STEPS) for mode in MODES}
    return {
        "conversations": len(examples),
        "steps": len(examples.table()),
        "values": expected.size,
        "threads": torch.get_num_threads(),
        "product_seconds": seconds["product", 0],
        "opacus_seconds": opacus,
        "times_faster": {mode: opacus[mode] / seconds["product", 0] for mode in MODES},
        "largest_difference": max(differences),
    }


def _difference(ours: NDArray[np.float64], theirs: NDArray[np.float32]) -> float:
    return float(np.linalg.norm(ours / np.linalg.norm(ours) - theirs / np.linalg.norm(theirs)))


def _seconds(run: Callable[[], object]) -> float:
    """Processor time, which other work on the machine disturbs least."""
    started = time.process_time()
    run()
    return time.process_time() - started
