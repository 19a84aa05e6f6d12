"""The sum of clipped unit gradients: the only thing about traces that training lets out, before noise.

Whatever the weights, each unit adds a vector of length at most 1 that depends on that unit alone. All
arithmetic is in float64: with huge weights, float32 rounding would let one unit disturb the others.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kp_node.learning.features import FEATURE_SCALE, Examples
from kp_proto.advisor import COUNT_WEIGHT, OUTCOMES, UNITS, Weights

RISK_SHARE = 0.1
"""The risk head's part of the squared length, in a unit whose outcome is known."""

TOOL_CLIP, RISK_CLIP = 0.5, 0.5
"""The length at which a head's gradient fills its part. A longer one is cut down to that."""

_ROUNDING = 1e-9


def clipped_sum(examples: Examples, weights: Weights, active: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Sum the vectors of the units marked in `active`."""
    shape = examples.shape
    total = np.zeros(shape.update_size)
    sums = torch.from_numpy(shape.rows(total))
    rows = torch.from_numpy(shape.rows(weights).astype(np.float64) / FEATURE_SCALE)
    for block in examples.batches(active):
        features = torch.from_numpy(block.features).double()
        outcomes = torch.from_numpy(block.outcomes).double().unsqueeze(2)
        residuals = _residuals(features @ rows.T, torch.from_numpy(block.answers), outcomes)
        finite = residuals.sum(dim=(1, 2)).isfinite()
        residuals[~finite] = 0
        known = outcomes.any(dim=1).squeeze(1) & finite
        products = features @ features.mT / FEATURE_SCALE**2
        room = 1 - COUNT_WEIGHT**2 - known.double() * (COUNT_WEIGHT**2 + RISK_SHARE)
        _clip(residuals[..., :-1], products, TOOL_CLIP, room.sqrt())
        _clip(residuals[..., -1:], products, RISK_CLIP, math.sqrt(RISK_SHARE))
        sums.addmm_(residuals.flatten(0, 1).T, features.flatten(0, 1), alpha=1 / FEATURE_SCALE)
        total[UNITS] += COUNT_WEIGHT * int(finite.sum())
        total[OUTCOMES] += COUNT_WEIGHT * int(known.sum())
    return total


def _residuals(logits: Tensor, answers: Tensor, outcomes: Tensor) -> Tensor:
    """The loss's slope in each logit. The loss is -log P(any right tool) - log P(the outcome)."""
    tools, risk = logits[..., :-1], logits[..., -1:]
    right = tools.masked_fill(~answers, -math.inf)
    return torch.cat([tools.softmax(2) - right.softmax(2), -outcomes * (-outcomes * risk).sigmoid()], dim=2)


def _clip(residuals: Tensor, products: Tensor, clip: float, room: Tensor | float) -> None:
    """Scale each unit's residuals in place, so that its gradient Σᵢ rᵢ⊗xᵢ is no longer than `room`."""
    terms = (residuals @ residuals.mT) * products
    # The terms can cancel, so add more than rounding can have taken: the length is never under-estimated.
    squared = terms.sum(dim=(1, 2)) + _ROUNDING * terms.diagonal(dim1=1, dim2=2).sum(dim=1)
    residuals *= (room / squared.clamp(min=clip**2).sqrt()).view(-1, 1, 1)
