"""The sum of clipped gradients: the only thing about traces that training lets out, before noise.

Whatever the weights, each conversation adds a vector of length at most 1 that depends on it alone. Every sum
here is of whole numbers that its type holds exactly: under 2²⁴ in float32, under 2⁵³ in float64. So no order
of addition matters, rounding cannot let one conversation disturb another, and lengths are measured exactly.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from kp_node.learning.features import BLOCK_EXAMPLES, FEATURE_SCALE, Examples
from kp_node.learning.prediction import Heads, Matrix
from kp_proto.advisor import CUES, RISK_FEATURES, Shape
from kp_proto.layout import COUNT_WEIGHT, OUTCOMES, UNITS, Weights

RISK_SHARE = 0.1
"""The risk head's part of the squared length, in a conversation whose outcome is known."""

REPLY_SHARE = 0.07
"""The reply head's part. The tool head has what these two and the counts leave."""

CLIP, RISK_CLIP, REPLY_CLIP = 0.15, 1.0, 0.4
"""The lengths at which the heads' gradients fill their parts. A longer one is cut."""

LEAST_CHANCE = 0.05
"""An example weighs √(this + the chance given to its answer), so outliers do not use up the length."""

_EXACT = 2**24
_LEVELS = _EXACT // (BLOCK_EXAMPLES * 128)  # The largest residual that keeps float32 sums exact
_FINE_LEVELS = 2048  # Of a residual before it is scaled
_HEADROOM = 0.99  # Rounding seldom lengthens a gradient by more than this leaves
_TICKS = 64  # In a logit of 1
_POWERS = np.ceil(2**16 * np.exp(-np.arange(12 * _TICKS) / _TICKS)).astype(np.float32)

_Exact = NDArray[np.float64]


def clipped_sum(
    examples: Examples, weights: Weights, active: NDArray[np.bool_], shape: Shape | None = None
) -> NDArray[np.float64]:
    """Sum the vectors of the conversations marked in `active`.

    `shape` is that of the weights and of the sum, if the model has more tools than the examples have.
    """
    shape = shape or examples.shape
    model, total = Heads.of(shape, weights, examples.shape.tools, examples.prior), np.zeros(shape.update_size)
    shape.rows(total)[shape.places(examples.shape.tools)] = _add_calls(examples, model, active, shape, total)
    shape.reply_head(total)[:] = _sum_replies(examples, model, active)
    total[:UNITS] /= _LEVELS * FEATURE_SCALE
    total[UNITS:] *= COUNT_WEIGHT
    return total


def _add_calls(
    examples: Examples, model: Heads, active: NDArray[np.bool_], shape: Shape, total: _Exact
) -> _Exact:
    """Add the counts, the cues and the risk head to `total`, and return the sum for the tools' rows."""
    rows, row_ticks = _whole(model.rows, FEATURE_SCALE)
    shared, shared_ticks = _whole(model.cues, 255 * math.sqrt(CUES))
    risk_head, risk_ticks = _whole(model.risk[None], FEATURE_SCALE)
    buffer = np.empty((BLOCK_EXAMPLES, shape.tool_features + RISK_FEATURES), np.float32)
    of_rows = np.zeros(rows.shape)
    for block in examples.blocks:
        chosen = active[block.units]
        known = block.outcomes.any(axis=1) & chosen
        total[UNITS] += np.count_nonzero(chosen)
        total[OUTCOMES] += np.count_nonzero(known)
        features, cues = buffer[: block.outcomes.size], block.cues.astype(np.float32)
        features[:] = block.features.reshape(features.shape)
        for_tools, for_risk = features[:, :-RISK_FEATURES], features[:, -RISK_FEATURES:]

        logits = shared @ cues * shared_ticks
        logits += _product(rows, for_tools.T).T.reshape(logits.shape) * row_ticks
        residuals = _tool_residuals(logits, block.answers)
        of_cues = (cues @ residuals[..., None]).sum(axis=(1, 3), dtype=np.float64)
        shares = chosen * (1 - COUNT_WEIGHT**2 - REPLY_SHARE) - known * (COUNT_WEIGHT**2 + RISK_SHARE)
        residuals, of_cues = _clip(residuals, block.tool_products, of_cues, shares, CLIP)
        of_rows += _product(residuals.T, for_tools)
        shape.cues(total)[:] += of_cues.sum(axis=0)

        if known.any():
            residuals = _binary_residuals(_product(for_risk, risk_head.T) * risk_ticks, block.outcomes)
            no_cues = np.empty((len(known), 0))
            residuals, _ = _clip(residuals, block.risk_products, no_cues, known * RISK_SHARE, RISK_CLIP)
            shape.risk_head(total)[:] += _product(residuals.T, for_risk)[0]
    return of_rows


def _sum_replies(examples: Examples, model: Heads, active: NDArray[np.bool_]) -> _Exact:
    head, ticks = _whole(model.reply, FEATURE_SCALE)
    total = np.zeros(len(head))
    for block in examples.replies:
        features = block.features.reshape(-1, len(head)).astype(np.float32)
        residuals = _binary_residuals(features @ head * ticks, block.replied)
        shares = active[block.units] * block.weights**2 * REPLY_SHARE
        residuals, _ = _clip(residuals, block.products, np.empty((len(shares), 0)), shares, REPLY_CLIP)
        total += residuals[:, 0] @ features
    return total


def _whole(weights: Matrix, feature_length: float) -> tuple[Matrix, np.float32]:
    """Weights as whole numbers, and the factor that turns their products with features into ticks."""
    # Rounding lengthens a vector by less than the slack, so by Cauchy-Schwarz every product is exact.
    slack = math.sqrt(weights.shape[-1])
    longest = math.sqrt(np.einsum("...i,...i", weights, weights, dtype=np.float64).max())
    scale = (_EXACT / (feature_length + slack) - slack) / max(longest, 1)
    return np.rint(weights * np.float32(scale)), np.float32(_TICKS / (scale * FEATURE_SCALE))


def _product(left: Matrix, right: Matrix) -> Matrix:
    return torch.mm(torch.from_numpy(left), torch.from_numpy(right)).numpy()


def _clip(
    residuals: Matrix, products: Matrix, built: _Exact, shares: NDArray[np.floating], clip: float
) -> tuple[Matrix, _Exact]:
    """Scale each conversation's gradient to a squared length of at most its share, and round it.

    The gradient is Σᵢ rᵢ⊗xᵢ, followed by the part in `built`. The result has a row for each example.
    """
    fine = residuals.astype(np.float64)
    room = np.sqrt(shares) * (_LEVELS * FEATURE_SCALE)
    scales = (
        _HEADROOM * room / np.maximum(_lengths(fine, products, built), clip * _FINE_LEVELS * FEATURE_SCALE)
    )
    while True:
        scaled = np.rint(fine * scales[:, None, None]).clip(-_LEVELS, _LEVELS)
        rest = np.rint(built * scales[:, None])
        too_long = _lengths(scaled, products, rest) > room
        if not too_long.any():
            return scaled.astype(np.float32).reshape(-1, scaled.shape[2]), rest
        scales[too_long] *= 0.9


def _lengths(residuals: _Exact, products: Matrix, built: _Exact) -> _Exact:
    """Σᵢ rᵢ⊗xᵢ has the squared length Σᵢⱼ (rᵢ·rⱼ)(xᵢ·xⱼ), so it need not be built."""
    squared = np.einsum("uit,uit->u", products @ residuals, residuals) + np.vecdot(built, built)
    lengths: _Exact = np.sqrt(squared)
    return lengths


def _tool_residuals(logits: Matrix, answers: NDArray[np.bool_]) -> Matrix:
    """The slope of -log P(any right tool) in each logit, times the example's weight."""
    powers = _power(logits.max(axis=2, keepdims=True) - logits)
    right = powers * answers
    # Over more than 256 tools, these sums would not be exact in float32.
    of_all, of_right = (
        part.sum(axis=2, keepdims=True, dtype=np.float64).astype(np.float32) for part in (powers, right)
    )
    weight = _FINE_LEVELS * np.sqrt(LEAST_CHANCE + of_right / of_all)
    residuals: Matrix = np.rint(powers * (weight / of_all) - right * (weight / of_right))
    return residuals


def _binary_residuals(logits: Matrix, outcomes: NDArray[np.int8]) -> Matrix:
    """The slope of -log P(the outcome) in the logit."""
    margins = outcomes * logits.reshape(outcomes.shape)
    wrong, right = _power(margins), _power(-margins)
    residuals: Matrix = np.rint(-_FINE_LEVELS * wrong / (wrong + right) * outcomes)
    return residuals[..., None]


def _power(ticks: Matrix) -> Matrix:
    """2¹⁶ exp(-max(ticks, 0)), and at least 1. A table gives the same bits wherever a value stands."""
    powers: Matrix = _POWERS.take(np.rint(ticks).astype(np.intp), mode="clip")
    return powers
