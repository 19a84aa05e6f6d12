import math
import random
import secrets
from functools import cache

import mpmath
import numpy as np
import opendp.prelude as dp
import pytest
from scipy import stats

from kp_node.boundary.accounting import SAMPLER_SHARE
from kp_node.learning import noise
from kp_proto import limits
from kp_proto.masking import SIGMA


@cache
def entries():
    return list(noise.cumulative())


def entry(k):
    return entries()[k]


@pytest.mark.parametrize("k", [1, 2, 1000, SIGMA, 3 * SIGMA, 9 * SIGMA, 12 * SIGMA])
def test_each_probability_is_right_to_128_bits(k):
    with mpmath.workprec(300):
        density = mpmath.exp(-(mpmath.mpf(k) ** 2) / (2 * SIGMA**2)) / (SIGMA * mpmath.sqrt(2 * mpmath.pi))
        assert abs(entry(k) - entry(k - 1) - 2 * density * 2**128) <= 1


def test_the_stated_distance_covers_rounding_and_the_tails():
    tails = (2**128 - entry(-1)) / 2**128
    assert 0 < len(entries()) / 2**128 + 2 * tails < noise.SAMPLER_DISTANCE


def test_the_sampler_fits_its_share_of_delta_at_every_limit():
    draws = limits.MAX_UPDATE_VALUES * limits.MAX_COHORT * (limits.MAX_ROUNDS + 1)
    cost = noise.SAMPLER_DISTANCE * (1 + math.exp(limits.MAX_EPSILON)) * draws
    assert cost < SAMPLER_SHARE * limits.MIN_DELTA


@pytest.mark.slow
@pytest.mark.parametrize("k", [5, 10 * SIGMA, 11 * SIGMA])
def test_a_tie_is_settled_by_the_lower_bits(k, monkeypatch):
    for uniform, expected in ((entry(k) - 1, k), (entry(k), k + 1)):
        monkeypatch.setattr(secrets, "randbits", lambda _, uniform=uniform: uniform % 2**64)
        assert noise.magnitudes(np.array([uniform >> 64], np.uint64)).tolist() == [expected]


@pytest.mark.slow
def test_draws_match_opendps_exact_sampler(monkeypatch):
    dp.enable_features("contrib")
    exact = dp.m.make_gaussian(dp.vector_domain(dp.atom_domain(T=int)), dp.l2_distance(T=int), scale=SIGMA)
    monkeypatch.setattr(secrets, "token_bytes", random.Random(0).randbytes)
    ours = noise.draw(1_000_000)
    assert stats.ks_2samp(ours, exact([0] * 30_000)).pvalue > 1e-7  # OpenDP cannot be seeded
    assert stats.kstest(ours / SIGMA, "norm").pvalue > 0.001
    assert stats.chisquare(np.bincount(ours % 16)).pvalue > 0.001
