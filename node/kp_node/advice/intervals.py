"""Confidence sequences: intervals that hold at every reading at once, so that they can be read daily.

This is the asymptotic sequence of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas, "Time-uniform central
limit theory and asymptotic confidence sequences" (2024), for the difference between two arms' means.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

LEAST_IN_AN_ARM = 50  # With fewer, a mean of counts with a long tail is too far from normal

_SCALE = 300  # The intervals are tightest near ten times this many conversations in equal arms
_POWER = 0.84  # Standard errors, for a chance of 80%


class Sample(NamedTuple):
    size: int = 0
    total: float = 0
    squares: float = 0

    def plus(self, value: float) -> "Sample":
        return Sample(self.size + 1, self.total + value, self.squares + value * value)

    @property
    def mean(self) -> float:
        return self.total / self.size

    @property
    def variance(self) -> float:
        return max(0, self.squares - self.total * self.mean) / (self.size - 1)


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def difference(first: Sample, second: Sample, error_rate: float) -> Interval | None:
    """Of the means. The chance that it ever misses the truth, however often it is read, is `error_rate`."""
    if min(first.size, second.size) < LEAST_IN_AN_ARM:
        return None
    estimate = first.mean - second.mean
    # Values are counts, and an arm in which all are alike so far is not thereby certain.
    first, second = (arm.plus(arm.mean - 0.5**0.5).plus(arm.mean + 0.5**0.5) for arm in (first, second))
    both = Sample(first.size + second.size, first.total + second.total, first.squares + second.squares)
    rarity = 1 / first.size + 1 / second.size
    # A small arm that has met none of the rare large values understates its own variance.
    variance = max(first.variance / first.size + second.variance / second.size, both.variance * rarity)
    margin = math.sqrt(variance) * _standard_errors(rarity, error_rate)
    return Interval(estimate, estimate - margin, estimate + margin)


def conversations_needed(gain: float, rate: float, share: float, error_rate: float) -> int:
    """How many show a gain in a rate, at least four times in five, with `share` of them in one arm."""

    def is_enough(hundreds: int) -> bool:
        rarity = 1 / (100 * hundreds * share * (1 - share))
        return gain >= math.sqrt(rate * (1 - rate) * rarity) * (_standard_errors(rarity, error_rate) + _POWER)

    return 100 * bisect_left(range(10**6), True, lo=1, key=is_enough)


def _standard_errors(rarity: float, error_rate: float) -> float:
    """What stands in place of a fixed sample's 1.96. `rarity` is the sum of the arms' reciprocal sizes."""
    time = 4 / rarity / _SCALE
    return math.sqrt((1 + 1 / time) * math.log((1 + time) / error_rate**2))
