"""Noised counts of tool sequences, by OpenDP's Laplace mechanisms.

Adding a unit adds 1 to the count of one sequence, at most 1 to its outcomes and at most 1 to its durations.
So a release is (ε, δ)-private when the three mechanisms' ε add up to ε. A true count is never tested.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from opendp import domains, measurements, metrics, mod

from kp_node.learning.sequences import Stages, ToolSequence
from kp_proto.limits import MAX_PATTERN_MS
from kp_proto.wire.pool_pb2 import Pattern, Stage

COUNT_SHARE, OUTCOME_SHARE, DURATION_SHARE = 0.7, 0.2, 0.1
MIN_THRESHOLD = 5

_MARGIN = 1 + 1e-9  # so that rounding never takes the shares past ε


@dataclass
class Tally:
    """The true figures of one sequence. They never leave."""

    uses: int = 0
    successes: int = 0
    failures: int = 0
    # Each timed run splits MAX_PATTERN_MS between these two, so their sum counts the timed runs.
    taken_ms: int = 0
    spare_ms: int = 0


def tally(sequences: Iterable[ToolSequence]) -> dict[Stages, Tally]:
    tallies: dict[Stages, Tally] = defaultdict(Tally)
    for stages, success, milliseconds in sequences:
        if not stages:
            continue
        figures = tallies[stages]
        figures.uses += 1
        figures.successes += success is True
        figures.failures += success is False
        if milliseconds is not None:
            taken = round(min(milliseconds, MAX_PATTERN_MS))
            figures.taken_ms += taken
            figures.spare_ms += MAX_PATTERN_MS - taken
    return tallies


def release(tallies: Mapping[Stages, Tally], epsilon: float, delta: float) -> list[Pattern]:
    """Draw the noise. The order, most used first, also follows from noised values alone."""
    sequences = list(tallies)
    counts = {str(index): tallies[stages].uses for index, stages in enumerate(sequences)}
    mechanism, lowest = _thresholded(epsilon, delta)
    # OpenDP keeps a count that equals its threshold, but reckons δ as if it did not. So we drop it.
    passed = {key: uses for key, uses in mechanism(counts).items() if uses > lowest}
    outcomes = _laplace(_MARGIN / (OUTCOME_SHARE * epsilon))
    durations = _laplace(_MARGIN * MAX_PATTERN_MS / (DURATION_SHARE * epsilon))
    patterns = []
    for uses, stages in sorted(((uses, sequences[int(key)]) for key, uses in passed.items()), reverse=True):
        true = tallies[stages]
        noised = Tally(
            uses, *outcomes([true.successes, true.failures]), *durations([true.taken_ms, true.spare_ms])
        )
        # A few runs' worth of noise must not pass for outcomes or timings where there are none.
        patterns.append(
            pattern_of(stages, noised, 1 / (OUTCOME_SHARE * epsilon), 1 / (DURATION_SHARE * epsilon))
        )
    return patterns


def pattern_of(
    stages: Stages, figures: Tally, outcome_noise: float = 0, duration_noise: float = 0
) -> Pattern:
    pattern = Pattern(
        stages=[Stage(tools=tools, recovery=recovery) for tools, recovery in stages], uses=figures.uses
    )
    known = figures.successes + figures.failures
    if known > max(figures.uses / 2, 4 * outcome_noise):
        pattern.success_rate = round(min(max(figures.successes / known, 0), 1), 2)
    timed = (figures.taken_ms + figures.spare_ms) / MAX_PATTERN_MS
    if timed > max(figures.uses / 2, 8 * duration_noise):
        pattern.average_ms = round(min(max(figures.taken_ms / timed, 0), MAX_PATTERN_MS))
    return pattern


def threshold(epsilon: float, delta: float) -> int:
    """A sequence is released when its noised count is above this."""
    return _thresholded(epsilon, delta)[1]


def chance(uses: int, epsilon: float, delta: float) -> float:
    """How likely a sequence with this true count is to be released. It draws no noise."""
    ratio = math.exp(-COUNT_SHARE * epsilon / _MARGIN)
    short_by = threshold(epsilon, delta) + 1 - uses
    return ratio**short_by / (1 + ratio) if short_by > 0 else 1 - ratio ** (1 - short_by) / (1 + ratio)


@lru_cache(maxsize=64)
def _thresholded(epsilon: float, delta: float) -> tuple[Any, int]:
    """The mechanism with the lowest threshold whose δ, by OpenDP's own reckoning, is small enough."""
    mod.enable_features("contrib")
    counts = domains.map_domain(domains.atom_domain(T=str), domains.atom_domain(T=int))
    distance = metrics.l01inf_distance(metrics.absolute_distance(T=int))
    scale = _MARGIN / (COUNT_SHARE * epsilon)
    lowest = max(MIN_THRESHOLD, math.floor(-scale * math.log(2 * delta)))
    while True:
        mechanism = measurements.make_laplace_threshold(counts, distance, scale=scale, threshold=lowest)
        if mechanism.map((1, 1, 1))[1] <= delta:
            return mechanism, lowest
        lowest += 1


def _laplace(scale: float) -> Any:
    mod.enable_features("contrib")
    space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l1_distance(T="i64")
    return measurements.make_laplace(*space, scale=scale)
