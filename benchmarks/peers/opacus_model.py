"""The product's tool head as a PyTorch module under Opacus: the same features, cues, prior, loss and unit.

Opacus clips per row of a batch, so a row is a unit with all its steps. Units are grouped by their number of
steps, which spares Opacus any padding, and the batches are built once, in float32.
"""

import math
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from opacus.grad_sample import register_grad_sampler, wrap_model
from opacus.grad_sample.linear import compute_linear_grad_sample
from opacus.optimizers import get_optimizer_class
from opacus.utils.fast_gradient_clipping_utils import DPTensorFastGradientClipping

from kp_node.learning.features import Examples
from kp_node.learning.gradients import LEAST_CHANCE
from kp_proto.advisor import CUES, Shape
from kp_proto.layout import Weights

MODES = ("hooks", "functorch", "ew", "ghost")

Batch = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
"""Features, cues and the tools that were not called, each by unit and then by step."""

warnings.filterwarnings("ignore", "Full backward hook is firing")


def batches_of(examples: Examples, steps: int) -> list[Batch]:
    """Batches of about so many steps each."""
    table = examples.table()
    questions = table.questions()
    features = torch.from_numpy(questions.features[:, : examples.shape.tool_features])
    cues = torch.from_numpy(questions.cues).mT.contiguous()
    wrong = torch.from_numpy(~table.answers)
    lengths = np.bincount(table.units)[table.units]
    batches = []
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        by_unit = torch.from_numpy(rows[table.units[rows].argsort(kind="stable")].reshape(-1, length))
        parts = by_unit.split(max(1, steps // int(length)))
        batches += [(features[part], cues[part], wrong[part]) for part in parts]
    return batches


class _Cues(torch.nn.Linear):
    """A type of its own, so that ghost clipping builds these few gradients, which is quicker than not."""


register_grad_sampler(_Cues)(compute_linear_grad_sample)


class _Head(torch.nn.Module):
    def __init__(self, shape: Shape, weights: Weights) -> None:
        super().__init__()
        self.rows = torch.nn.Linear(shape.tool_features, len(shape.tools), bias=False)
        self.cues = _Cues(CUES, 1, bias=False)
        self.rows.weight.data = torch.from_numpy(shape.rows(weights))
        self.cues.weight.data = torch.from_numpy(shape.cues(weights)[None])

    def forward(self, features: torch.Tensor, cues: torch.Tensor) -> Any:
        return self.rows(features) + self.cues(cues).squeeze(3)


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
        self._mode = mode
        self._prior = examples.shape.initial()
        examples.shape.rows(self._prior)[:, : examples.prior.shape[1]] = examples.prior
        self._weights = start + self._prior  # the head's parameters are views into this
        self._head: Any = _Head(examples.shape, self._weights)
        ghost = {"max_grad_norm": clip} if mode == "ghost" else {}
        self._model = wrap_model(self._head, mode, loss_reduction="sum", **ghost)
        self._optimiser = get_optimizer_class("flat", False, mode)(
            torch.optim.SGD(self._head.parameters(), lr=step, momentum=momentum, nesterov=momentum > 0),
            noise_multiplier=noise_multiplier,
            max_grad_norm=clip,
            expected_batch_size=None,
            loss_reduction="sum",
        )

    def step(self, batches: list[Batch]) -> NDArray[np.float32]:
        """One step over all the batches. Returns the sum of the clipped gradients, before noise."""
        for number, (features, cues, wrong) in enumerate(batches, 1):
            self._optimiser.zero_grad(set_to_none=True)
            logits = self._model(features, cues)
            surprise = logits.logsumexp(2) - logits.masked_fill(wrong, -math.inf).logsumexp(2)
            losses = (surprise * (LEAST_CHANCE + (-surprise.detach()).exp()).sqrt()).sum(1)
            if self._mode == "ghost":
                DPTensorFastGradientClipping(self._model, self._optimiser, losses, "sum").backward()
            else:
                losses.sum().backward()
            self._optimiser.signal_skip_step(number < len(batches))
            self._optimiser.step()
        return np.concatenate([part.summed_grad.numpy().ravel() for part in self._head.parameters()])

    def weights(self) -> Weights:
        """In the product's layout, which leaves the prior out."""
        return self._weights - self._prior
