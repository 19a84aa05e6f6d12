import math

import dp_accounting
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kp_node.base.policy import Policy
from kp_node.boundary import accounting
from kp_node.boundary.accounting import RHO_UNIT, RoundCost, epsilon_of, lifetime_rho
from kp_node.boundary.participant import quantise
from kp_proto.masking import SIGMA

pytestmark = pytest.mark.slow

epsilons = st.sampled_from([0.25, 1.0, 4.0, 8.0, 20.0])
deltas = st.sampled_from([1e-10, 1e-6, 1e-3])


def test_the_shares_of_delta_add_up():
    assert accounting.CONVERSION_SHARE + accounting.SAMPLER_SHARE == 1


@settings(max_examples=15)
@given(epsilons, deltas, st.integers(1, 200), st.integers(0, 99))
def test_the_epsilon_reported_agrees_with_an_independent_accountant(epsilon, delta, rounds, trusted):
    size = 100
    cost = RoundCost.of(
        Policy("federated", "org", epsilon, delta), rounds, size, trusted=trusted, colluders=1
    )
    multiplier = SIGMA * math.sqrt(max(1, trusted)) / (cost.clip + math.sqrt(size))
    accountant = dp_accounting.rdp.RdpAccountant(np.geomspace(1.01, 1000, 5000))
    accountant.compose(dp_accounting.GaussianDpEvent(multiplier), rounds)
    reported = epsilon_of(cost.rho * rounds, delta)
    assert reported == pytest.approx(accountant.get_epsilon(delta * accounting.CONVERSION_SHARE), rel=1e-3)
    assert accountant.get_epsilon(delta) < reported <= epsilon
    assert reported == pytest.approx(epsilon, rel=1e-5)


def test_the_lifetime_budget_is_the_largest_that_fits():
    rho = lifetime_rho(4.0, 1e-6)
    assert epsilon_of(rho, 1e-6) <= 4 < epsilon_of(rho + 1, 1e-6)


@given(epsilons, st.integers(1, 200), st.integers(1, 60_000), st.integers(0, 2**32), st.booleans())
def test_one_unit_moves_the_rounded_sum_by_no_more_than_was_charged(epsilon, rounds, size, seed, on_edge):
    cost = RoundCost.of(Policy("federated", "org", epsilon, 1e-6), rounds, size)
    assume(cost.clip > 0)
    rng = np.random.default_rng(seed)
    unit = np.abs(rng.normal(size=size))
    unit /= np.linalg.norm(unit)
    # The worst case has every coordinate about to round up.
    others = np.full(size, 0.4999 / (0.999 * cost.clip)) if on_edge else rng.normal(0, 1000, size)
    moved = np.linalg.norm(quantise(others + unit, cost) - quantise(others, cost))
    assert moved**2 / (2 * SIGMA**2) <= cost.rho * RHO_UNIT
