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
from kp_proto.advisor import COUNT_WEIGHT, OUTCOMES, RISK_FEATURES, UNITS, Weights

RISK_SHARE = 0.1
"""The risk head's part of the squared length, in a unit whose outcome is known."""

CLIP = 0.5
"""The length at which a head's gradient fills its part. A longer one is cut down to that."""

_ROUNDING = 1e-9


def clipped_sum(examples: Examples, weights: Weights, active: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Sum the vectors of the units marked in `active`."""
    shape = examples.shape
    total = np.zeros(shape.update_size)
    model = (weights.astype(np.float64) + examples.prior) / FEATURE_SCALE
    tool_head, risk_head = torch.from_numpy(shape.rows(model)), torch.from_numpy(shape.risk_head(model))
    tool_sum, risk_sum = torch.from_numpy(shape.rows(total)), torch.from_numpy(shape.risk_head(total))
    for block in examples.batches(active):
        features = torch.from_numpy(block.features).double()
        for_tools, for_risk = features.split([shape.tool_features, RISK_FEATURES], dim=2)
        outcomes = torch.from_numpy(block.outcomes).double()
        # A residual is the loss's slope in a logit. The loss is -log P(any right tool) - log P(the outcome).
        logits = for_tools @ tool_head.T
        tools = logits.softmax(2) - logits.masked_fill(~torch.from_numpy(block.answers), -math.inf).softmax(2)
        risk = (-outcomes * (-outcomes * (for_risk @ risk_head)).sigmoid()).unsqueeze(2)
        finite = (tools + risk).sum(dim=(1, 2)).isfinite()
        known = outcomes.any(dim=1) & finite
        tools[~finite], risk[~finite] = 0, 0
        room = 1 - COUNT_WEIGHT**2 - known.double() * (COUNT_WEIGHT**2 + RISK_SHARE)
        tool_sum += _clipped(tools, for_tools, room.sqrt())
        risk_sum += _clipped(risk, for_risk, math.sqrt(RISK_SHARE))[0]
        total[UNITS] += COUNT_WEIGHT * int(finite.sum())
        total[OUTCOMES] += COUNT_WEIGHT * int(known.sum())
    return total


def _clipped(residuals: Tensor, features: Tensor, room: Tensor | float) -> Tensor:
    """Sum the units' gradients Σᵢ rᵢ⊗xᵢ, each scaled to be no longer than `room`, without building them."""
    terms = (residuals @ residuals.mT) * (features @ features.mT) / FEATURE_SCALE**2
    # The terms can cancel, so add more than rounding can have taken: the length is never under-estimated.
    squared = terms.sum(dim=(1, 2)) + _ROUNDING * terms.diagonal(dim1=1, dim2=2).sum(dim=1)
    scales = room / squared.clamp(min=CLIP**2).sqrt() / FEATURE_SCALE
    return (residuals * scales.view(-1, 1, 1)).flatten(0, 1).T @ features.flatten(0, 1)
