"""A cycle of three nodes in one process, with continuous noise."""

import math

import numpy as np

from kp_coordinator.training.optimiser import Optimiser
from kp_node.advice.shared import SharedModel
from kp_node.learning.features import examples_of
from kp_node.learning.gradients import clipped_sum
from kp_proto.advisor import DEFAULT_ROUNDS
from kp_proto.masking import SIGMA
from tests.node.learning.runs import toolset_of

RHO = 0.305  # ε = 4 at δ = 1e-6


def federate(encoder, conversations, rho=RHO):
    examples, generator = examples_of(conversations, toolset_of(encoder)), np.random.default_rng(0)
    optimiser, everyone = (
        Optimiser(examples.shape.layout(), None, DEFAULT_ROUNDS),
        np.ones(len(examples), bool),
    )
    for _ in range(DEFAULT_ROUNDS):
        signal = math.sqrt(4 * rho / DEFAULT_ROUNDS) * clipped_sum(examples, optimiser.query(), everyone)
        optimiser.update(np.rint(SIGMA * generator.normal(signal, math.sqrt(3))).astype(np.int64), 3)
    return SharedModel(examples.shape, optimiser.result())
