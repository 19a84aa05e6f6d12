import numpy as np
import pytest

from kp_coordinator.training.optimiser import Optimiser
from kp_proto.advisor import DEFAULT_ROUNDS, Shape
from kp_proto.layout import COUNT_WEIGHT, OUTCOMES, UNITS
from kp_proto.masking import SIGMA

SHAPE = Shape(("a", "b"), "8-" + "0" * 64)
NODES = 3


def train(units, target, start=None, outcomes=True, seed=0):
    """A cycle on a quadratic loss whose minimum has every weight at `target`, at about ε = 4."""
    generator, optimiser = np.random.default_rng(seed), Optimiser(SHAPE.layout(), start, DEFAULT_ROUNDS)
    for _ in range(DEFAULT_ROUNDS):
        mean = np.append(0.02 * (optimiser.query() - target), 0)
        mean[[UNITS, OUTCOMES]] = COUNT_WEIGHT, COUNT_WEIGHT * outcomes
        noise = generator.normal(0, SIGMA * NODES**0.5, SHAPE.update_size)
        optimiser.update(np.rint(0.17 * SIGMA * units * mean + noise).astype(np.int64), NODES)
    return optimiser.result()


def error(weights, target):
    return np.abs(SHAPE.rows(weights) - target).mean()


@pytest.mark.parametrize(("units", "tolerance"), [(300, 0.6), (10_000, 0.1), (1_000_000, 0.002)])
def test_error_falls_as_units_grow(units, tolerance):
    assert error(train(units, 2), 2) < tolerance


@pytest.mark.parametrize("seed", range(5))
def test_pure_noise_leaves_the_start_as_it_was(seed):
    start = train(10_000, 2)
    assert np.array_equal(train(0, 0, start, seed=seed), start)


def test_few_new_units_barely_shake_a_model_that_many_trained():
    assert error(train(100, 2, train(10_000, 2), seed=1), 2) < 0.1


@pytest.mark.slow
def test_model_with_a_long_history_still_follows_new_units():
    weights = None
    for seed in range(100):
        weights = train(1000, 2, weights, seed=seed)
    assert error(train(1000, -2, weights), -2) < 1


def test_risk_head_stays_empty_without_outcomes():
    assert not SHAPE.risk_head(train(1000, 2, outcomes=False)).any()
    assert SHAPE.risk_head(train(1000, 2)).mean() > 1


def test_cues_are_trained_with_the_rows():
    assert SHAPE.cues(train(10_000, 2)) == pytest.approx(2, abs=0.3)


def test_cycle_of_void_rounds_changes_nothing():
    assert np.array_equal(Optimiser(SHAPE.layout(), None, DEFAULT_ROUNDS).result(), SHAPE.initial())


@pytest.mark.parametrize("count", [-(2**63), 0, 2**63 - 1])
def test_weights_stay_in_range_whatever_the_sum(count):
    optimiser = Optimiser(SHAPE.layout(), None, 5)
    total = np.full(SHAPE.update_size, 2**63 - 1)
    total[UNITS] = count
    for _ in range(5):
        optimiser.update(total, NODES)
        for weights in (optimiser.query(), optimiser.result()):
            assert np.array_equal(SHAPE.decode(SHAPE.encode(weights)), weights)
