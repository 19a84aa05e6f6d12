"""Intervals that may be read every day."""

import numpy as np
import pytest

from kp_node.advice.intervals import LEAST_IN_AN_ARM, Sample, conversations_needed, difference


def daily_intervals(generator, rates, per_day, days):
    arms = (generator.binomial(per_day, rate, days).cumsum().tolist() for rate in rates)
    for day, totals in enumerate(zip(*arms, strict=True), 1):
        yield difference(*(Sample(day * per_day, total, total) for total in totals), 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("rates", [(0.7, 0.7), (0.99, 0.99), (0.75, 0.7)])
def test_the_truth_is_ever_missed_in_at_most_one_experiment_of_twenty(rates):
    generator, truth = np.random.default_rng(0), rates[0] - rates[1]
    missed = sum(
        any(not each.low <= truth <= each.high for each in daily_intervals(generator, rates, 50, 60))
        for _ in range(1000)
    )
    assert missed <= 50


def test_a_gain_is_found_within_the_conversations_that_were_said_to_be_needed():
    generator, needed = np.random.default_rng(0), conversations_needed(0.05, 0.725, 0.5, 0.05)
    found = sum(
        any(each.low > 0 for each in daily_intervals(generator, (0.75, 0.7), 50, needed // 100))
        for _ in range(200)
    )
    assert 160 <= found < 195


def test_arms_with_no_variation_so_far_leave_room_for_doubt():
    perfect = Sample(LEAST_IN_AN_ARM, LEAST_IN_AN_ARM, LEAST_IN_AN_ARM)
    assert difference(perfect, perfect, 0.05).high > 0.05
    assert difference(perfect, Sample(LEAST_IN_AN_ARM - 1, 0, 0), 0.05) is None
