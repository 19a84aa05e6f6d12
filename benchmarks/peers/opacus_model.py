"""The product's tool head as a PyTorch layer under Opacus: the same features, prior, loss and unit.

Opacus clips per row of a batch, so a row is a unit with all its steps. Units are grouped by their number of
steps, which spares Opacus any padding, and the batches are built once, in float32.
"""

import math
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from opacus.grad_sample import wrap_model
from opacus.optimizers import get_optimizer_class
from opacus.utils.fast_gradient_clipping_utils import DPTensorFastGradientClipping

from kp_node.learning.features import Examples
from kp_proto.advisor import Weights

MODES = ("hooks", "functorch", "ew", "ghost")

Batch = tuple[torch.Tensor, torch.Tensor]
"""Features, and the tools that were not called, each by unit and then by step."""

warnings.filterwarnings("ignore", "Full backward hook is firing")


def batches_of(examples: Examples, steps: int) -> list[Batch]:
    """Batches of about so many steps each."""
    table = examples.table()
    features = torch.from_numpy(table.features()[:, : examples.shape.tool_features])
    wrong = torch.from_numpy(~table.answers)
    lengths = np.bincount(table.units)[table.units]
    batches = []
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        by_unit = torch.from_numpy(rows[table.units[rows].argsort(kind="stable")].reshape(-1, length))
        batches += [(features[part], wrong[part]) for part in by_unit.split(max(1, steps // int(length)))]
    return batches


class OpacusModel:
    def __init__(
        self,
        examples: Examples,
        start: Weights,
        mode: str,
        clip: float,
        *,
        noise_multiplier: float = 0,
        step: float = 0,
        momentum: float = 0,
    ) -> None:
        self._examples, self._mode = examples, mode
        shape = examples.shape
        layer = torch.nn.Linear(shape.tool_features, len(shape.tools), bias=False)
        layer.weight.data = torch.from_numpy(shape.rows(start + examples.prior))
        self._weight: Any = layer.weight
        ghost = {"max_grad_norm": clip} if mode == "ghost" else {}
        self._model = wrap_model(layer, mode, loss_reduction="sum", **ghost)
        self._optimiser = get_optimizer_class("flat", False, mode)(
            torch.optim.SGD(layer.parameters(), lr=step, momentum=momentum, nesterov=momentum > 0),
            noise_multiplier=noise_multiplier,
            max_grad_norm=clip,
            expected_batch_size=None,
            loss_reduction="sum",
        )

    def step(self, batches: list[Batch]) -> NDArray[np.float32]:
        """One step over all the batches. Returns the sum of the clipped gradients, before noise."""
        for number, (features, wrong) in enumerate(batches, 1):
            self._optimiser.zero_grad(set_to_none=True)
            logits = self._model(features)
            losses = (logits.logsumexp(2) - logits.masked_fill(wrong, -math.inf).logsumexp(2)).sum(1)
            if self._mode == "ghost":
                DPTensorFastGradientClipping(self._model, self._optimiser, losses, "sum").backward()
            else:
                losses.sum().backward()
            self._optimiser.signal_skip_step(number < len(batches))
            self._optimiser.step()
        return np.array(self._weight.summed_grad.numpy())

    def weights(self) -> Weights:
        """In the product's layout, which leaves the prior out."""
        shape = self._examples.shape
        weights = shape.initial()
        shape.rows(weights)[:] = self._weight.detach().numpy() - shape.rows(self._examples.prior)
        return weights
