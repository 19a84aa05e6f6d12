import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kp_node.base.encoder import unit_length
from kp_node.learning.features import FEATURE_SCALE, Block, Choice, Examples, ReplyBlock, examples_of
from kp_node.learning.gradients import (
    CLIP,
    LEAST_CHANCE,
    REPLY_CLIP,
    REPLY_SHARE,
    RISK_CLIP,
    RISK_SHARE,
    clipped_sum,
)
from kp_node.learning.toolset import Toolset
from kp_proto.advisor import CUES, RISK_FEATURES, Shape
from kp_proto.layout import COUNT_WEIGHT, OUTCOMES, UNITS
from kp_proto.limits import MAX_TOOLS, MAX_UNIT_STEPS, MAX_WEIGHT
from tests.node.learning.runs import TOOLS, calls, defined, generate, toolset_of, unit, user

pytestmark = pytest.mark.slow

SHAPE = Shape(("a", "b", "c"), "32-" + "0" * 64)
HEADS = SHAPE.rows, SHAPE.cues, SHAPE.risk_head, SHAPE.reply_head
seeds = st.integers(0, 2**32)
lengths = st.integers(1, MAX_UNIT_STEPS)
scales = st.sampled_from([0, 0.1, 3, 100, MAX_WEIGHT])


def random_units(generator, count, length, repeated=False):
    """With `repeated`, a unit's examples share their features, so that their gradients cancel."""

    def choice(features, cues, known):
        answer = generator.random(3) < 0.2
        answer[generator.integers(3)] = True
        return Choice(features, cues, answer, known * generator.integers(-1, 2))

    def inputs():
        heads = [
            generator.normal(size=size).astype(np.float32) for size in (SHAPE.tool_features, RISK_FEATURES)
        ]
        return np.concatenate([*map(unit_length, heads)]), 0.6 * generator.random((CUES, 3), np.float32)

    blocks, replies = [], []
    for index in range(count):
        first, known = inputs(), generator.integers(2)
        choices = [choice(*(first if repeated else inputs()), known) for _ in range(length)]
        blocks.append(Block.of(index, choices))
        features = [unit_length(generator.normal(size=32).astype(np.float32)) for _ in range(length)]
        features = features[:1] * length if repeated else features
        replies.append(ReplyBlock.of(index, features, generator.random(length) < 0.5, index % 2))
    return Examples(SHAPE, generator.uniform(-1, 1, (3, 32)).astype(np.float32), count, blocks, replies)


def random_weights(generator, scale, shape=SHAPE):
    return generator.uniform(-scale, scale, shape.weight_count).astype(np.float32)


def by_autograd(block, replies, model):
    rows, shared, risk, reply = (torch.tensor(part(model), requires_grad=True) for part in HEADS)
    features, cues = (torch.tensor(stored[0] / FEATURE_SCALE) for stored in (block.features, block.cues))
    outcomes = torch.tensor(block.outcomes[0]).double()
    chances = (features[:, :-RISK_FEATURES] @ rows.T + shared @ cues).log_softmax(1)
    right = chances.masked_fill(~torch.tensor(block.answers[0]), -math.inf).logsumexp(1)
    loss = -(right * (LEAST_CHANCE + right.detach().exp()).sqrt()).sum()
    loss += torch.nn.functional.binary_cross_entropy_with_logits(
        features[:, -RISK_FEATURES:] @ risk, (outcomes > 0).double(), outcomes.abs(), reduction="sum"
    )
    margins = torch.tensor(replies.features[0] / FEATURE_SCALE) @ reply * torch.tensor(replies.replied[0])
    loss -= torch.nn.functional.logsigmoid(margins).sum()
    of_rows, of_cues, of_risk, of_reply = torch.autograd.grad(loss, (rows, shared, risk, reply))
    counts = [COUNT_WEIGHT, COUNT_WEIGHT * bool(outcomes.any())]
    heads = [
        (
            torch.cat([of_rows.flatten(), of_cues]),
            1 - np.dot(counts, counts) - REPLY_SHARE - RISK_SHARE * bool(outcomes.any()),
            CLIP,
        ),
        (of_risk, RISK_SHARE, RISK_CLIP),
        (of_reply, REPLY_SHARE * replies.weights[0] ** 2, REPLY_CLIP),
    ]
    return np.concatenate(
        [*(slope * share**0.5 / max(slope.norm(), clip) for slope, share, clip in heads), counts]
    )


@pytest.mark.parametrize("length", [1, 2, 7, MAX_UNIT_STEPS])
@pytest.mark.parametrize("scale", [0, 0.1, 2])
def test_clipped_gradient_is_close_to_autograds_per_unit(length, scale):
    generator = np.random.default_rng(length)
    examples, weights = random_units(generator, 8, length), random_weights(generator, scale)
    model = weights.astype(float)
    SHAPE.rows(model)[:, :32] += examples.prior
    expected = sum(
        by_autograd(*blocks, model) for blocks in zip(examples.blocks, examples.replies, strict=True)
    )
    error = clipped_sum(examples, weights, np.ones(8, bool)) - expected
    for part in (*HEADS, lambda vector: vector[UNITS:]):
        assert np.linalg.norm(part(error)) <= 0.04 * np.linalg.norm(part(expected))


@given(seeds, lengths, scales, st.booleans())
def test_adding_a_unit_moves_the_sum_by_at_most_one(seed, length, scale, repeated):
    generator = np.random.default_rng(seed)
    examples, weights = random_units(generator, 4, length, repeated), random_weights(generator, scale)
    moved = clipped_sum(examples, weights, np.ones(4, bool)) - clipped_sum(
        examples, weights, np.arange(4) > 0
    )
    assert 0.99 * COUNT_WEIGHT <= np.linalg.norm(moved) <= 1 + 1e-12


def test_rounding_that_adds_up_over_a_unit_cannot_pass_the_bound():
    generator = np.random.default_rng(0)
    heads = [unit_length(np.ones(size, np.float32)) for size in (SHAPE.tool_features, RISK_FEATURES)]
    choice = Choice(np.concatenate(heads), np.zeros((CUES, 3)), np.array([True, False, False]), 1)
    replies = ReplyBlock.of(0, [unit_length(np.ones(32, np.float32))] * 16, [True] * 16, failed=False)
    prior = np.zeros((3, 32), np.float32)
    examples = Examples(SHAPE, prior, 1, [Block.of(0, [choice] * MAX_UNIT_STEPS)], [replies])
    sums = [clipped_sum(examples, random_weights(generator, 1), np.ones(1, bool)) for _ in range(200)]
    assert 0.99 < np.linalg.norm(sums, axis=1).max() <= 1


@pytest.mark.parametrize(("scale", "count"), [(0, 7), (3, 7), (MAX_WEIGHT, 7), (3, MAX_TOOLS)])
def test_sum_is_that_of_each_unit_taken_alone(encoder, scale, count):
    shape = Shape(tuple(f"t{number}" for number in range(count)), encoder.id)
    units = generate(150 if count < MAX_TOOLS else 20, labelled=True)
    weights = random_weights(np.random.default_rng(0), scale, shape)
    # Rows that nearly tie make huge logits cancel, which would magnify any rounding.
    shape.rows(weights)[:] = shape.rows(weights)[0] + shape.rows(weights) / MAX_WEIGHT
    together = examples_of(units, toolset_of(encoder, shape.tools))
    alone = [
        [block[index : index + 1] for block in blocks[::-1] for index in range(len(block.units))]
        for blocks in (together.blocks, together.replies)
    ]
    apart, everyone = Examples(shape, together.prior, len(units), *alone), np.ones(len(units), bool)
    assert (
        clipped_sum(together, weights, everyone).tobytes() == clipped_sum(apart, weights, everyone).tobytes()
    )


def test_inactive_units_leave_no_trace_in_the_bits(encoder):
    shape, generator = Shape(TOOLS, encoder.id), np.random.default_rng(0)
    units = [*generate(300, labelled=True), *[unit(user("hi"), *calls("t2"))] * 5, []]
    units = [units[index] for index in generator.permutation(len(units))]
    active, weights = generator.random(len(units)) < 0.7, random_weights(generator, 3, shape)
    alone = examples_of([units[index] for index in np.flatnonzero(active)], toolset_of(encoder))
    expected = clipped_sum(alone, weights, np.ones(len(alone), bool))
    assert (
        clipped_sum(examples_of(units, toolset_of(encoder)), weights, active).tobytes() == expected.tobytes()
    )
    assert expected[UNITS] > expected[OUTCOMES] > 0


def test_no_units_sum_to_zero(encoder):
    shape = Shape(TOOLS, encoder.id)
    total = clipped_sum(examples_of([], toolset_of(encoder)), shape.initial(), np.ones(0, bool))
    assert np.array_equal(total, np.zeros(shape.update_size))


def test_own_names_train_the_rows_that_they_are_mapped_to_and_no_others(encoder):
    shape = Shape(TOOLS, encoder.id)
    weights = random_weights(np.random.default_rng(0), 1, shape)

    def total(mapping, *tools):
        run = unit(user("refund my kettle"), *(message for tool in tools for message in calls(tool)))
        examples = examples_of([run], Toolset.mapped(encoder, TOOLS, defined(), mapping))
        return clipped_sum(examples, weights, np.ones(1, bool), shape)

    own = total({"a": "t4", "b": "t4", "c": "t1"}, "a", "secret_project", "c", "b")
    assert own.tobytes() == total({"t1": "t1", "t4": "t4"}, "t4", "t0", "t1", "t4").tobytes()
    assert np.flatnonzero(shape.rows(own).any(axis=1)).tolist() == [1, 4]
    assert 0.9 < np.linalg.norm(own) <= 1
