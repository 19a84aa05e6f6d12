import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kp_node.learning.features import FEATURE_SCALE, Block, Examples, examples_of
from kp_node.learning.gradients import CLIP, RISK_SHARE, clipped_sum
from kp_proto.advisor import COUNT_WEIGHT, OUTCOMES, RISK_FEATURES, UNITS, Shape
from kp_proto.limits import MAX_UNIT_STEPS, MAX_WEIGHT
from tests.node.learning.runs import TOOLS, calls, generate, unit, user

SHAPE = Shape(("a", "b", "c"), "4-" + "0" * 64)
seeds = st.integers(0, 2**32)
lengths = st.integers(1, MAX_UNIT_STEPS)
scales = st.sampled_from([0, 0.1, 3, 100, MAX_WEIGHT])


def random_units(generator, count, length, repeated=False):
    """With `repeated`, a unit's examples share their features, so that their gradients cancel."""
    size = count, 1 if repeated else length, SHAPE.tool_features + RISK_FEATURES
    features = generator.integers(-127, 128, size, np.int8).repeat(length if repeated else 1, axis=1)
    answers = generator.random((count, length, 3)) < 0.2
    answers |= np.eye(3, dtype=bool)[generator.integers(3, size=(count, length))]
    outcomes = generator.integers(-1, 2, (count, length)) * generator.integers(2, size=(count, 1))
    block = Block(np.arange(count), features, answers, outcomes.astype(np.int8))
    return Examples(SHAPE, random_weights(generator, 1), count, [block])


def random_weights(generator, scale, shape=SHAPE):
    return generator.uniform(-scale, scale, shape.weight_count).astype(np.float32)


def by_autograd(examples, weights, index):
    (block,) = examples.blocks
    model = weights.astype(float) + examples.prior
    heads = [torch.tensor(head(model), requires_grad=True) for head in (SHAPE.rows, SHAPE.risk_head)]
    features = torch.tensor(block.features[index] / FEATURE_SCALE)
    outcomes = torch.tensor(block.outcomes[index]).double()
    chances = (features[:, :-RISK_FEATURES] @ heads[0].T).log_softmax(1)
    loss = -chances.masked_fill(~torch.tensor(block.answers[index]), -math.inf).logsumexp(1).sum()
    loss += torch.nn.functional.binary_cross_entropy_with_logits(
        features[:, -RISK_FEATURES:] @ heads[1], (outcomes > 0).double(), outcomes.abs(), reduction="sum"
    )
    counts = [COUNT_WEIGHT, COUNT_WEIGHT * bool(outcomes.any())]
    shares = 1 - np.dot(counts, counts) - RISK_SHARE * bool(outcomes.any()), RISK_SHARE
    parts = [
        (gradient * share**0.5 / max(gradient.norm(), CLIP)).flatten()
        for gradient, share in zip(torch.autograd.grad(loss, heads), shares, strict=True)
    ]
    return np.concatenate([*parts, counts])


@given(seeds, lengths, scales)
def test_clipped_gradient_equals_autograds_per_unit(seed, length, scale):
    generator = np.random.default_rng(seed)
    examples, weights = random_units(generator, 4, length), random_weights(generator, scale)
    expected = sum(by_autograd(examples, weights, index) for index in range(4))
    assert clipped_sum(examples, weights, np.ones(4, bool)) == pytest.approx(expected, abs=1e-6)


@given(seeds, lengths, scales, st.booleans())
def test_adding_a_unit_moves_the_sum_by_at_most_one(seed, length, scale, repeated):
    generator = np.random.default_rng(seed)
    examples, weights = random_units(generator, 40, length, repeated), random_weights(generator, scale)
    without = np.arange(40) != generator.integers(40)
    moved = clipped_sum(examples, weights, np.ones(40, bool)) - clipped_sum(examples, weights, without)
    assert 0.99 * COUNT_WEIGHT <= np.linalg.norm(moved) <= 1 + 1e-9


def test_inactive_units_leave_no_trace_in_the_bits(encoder):
    shape, generator = Shape(TOOLS, encoder.id), np.random.default_rng(0)
    units = [*generate(300, labelled=True), *[unit(user("hi"), *calls("t2"))] * 5, []]
    units = [units[index] for index in generator.permutation(len(units))]
    active, weights = generator.random(len(units)) < 0.7, random_weights(generator, 3, shape)
    alone = examples_of([units[index] for index in np.flatnonzero(active)], shape, encoder)
    expected = clipped_sum(alone, weights, np.ones(len(alone), bool))
    assert clipped_sum(examples_of(units, shape, encoder), weights, active).tobytes() == expected.tobytes()
    assert expected[UNITS] > expected[OUTCOMES] > 0


def test_unit_with_no_finite_gradient_counts_as_zero():
    generator = np.random.default_rng(0)
    examples, weights = random_units(generator, 3, 2), random_weights(generator, 1)
    expected = clipped_sum(examples, weights, np.array([True, False, True]))
    examples.blocks[0].answers[1, 0] = False
    assert clipped_sum(examples, weights, np.ones(3, bool)) == pytest.approx(expected, abs=1e-12)


def test_no_units_sum_to_zero(encoder):
    shape = Shape(TOOLS, encoder.id)
    total = clipped_sum(examples_of([], shape, encoder), shape.initial(), np.ones(0, bool))
    assert np.array_equal(total, np.zeros(shape.update_size))
