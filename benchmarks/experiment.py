"""How often `kp-node experiment` claims an effect when it is read daily, in simulated experiments.

    python -m benchmarks.experiment

Prints a JSON line for each case. `claimed` counts the simulations in which any reading of any measure showed
an effect, and `fixed_interval_claimed` those in which an ordinary 95% interval of success did.
"""

import argparse
import json

import numpy as np

from kp_node.advice.experiments import ERROR_RATE, GAIN, MEASURES, Comparison
from kp_node.advice.intervals import Sample, conversations_needed

# The rate of success without advice, the share withheld, conversations a day, days, and the gain.
CASES = (
    (0.7, 0.5, 100, 365, 0),
    (0.97, 0.1, 30, 365, 0),
    (0.5, 0.05, 500, 90, 0),
    (0.7, 0.5, 100, 120, GAIN),
    (0.5, 0.5, 100, 120, GAIN),
    (0.7, 0.1, 200, 150, GAIN),
)


def readings(values, chosen, per_day):
    """An arm's sample at the end of each day."""
    sums = ((chosen * values**power).reshape(-1, per_day).sum(axis=1).cumsum() for power in range(3))
    return list(map(Sample, *(each.tolist() for each in sums)))


def simulate(generator, rate, share, per_day, days, gain):
    """The first day on which each measure showed an effect, and whether a fixed interval ever did."""
    count = per_day * days
    withheld = generator.random(count) < share
    success = 1.0 * (generator.random(count) < rate + gain * ~withheld)
    calls = 1.0 + generator.negative_binomial(1, 0.2, (2, count))
    tokens = np.rint(generator.lognormal(8, 1.5, (2, count)))  # a few conversations take most
    first = {}
    for name, values in zip(MEASURES, (success, *calls, *tokens), strict=True):
        daily = list(map(Comparison, *(readings(values, arm, per_day) for arm in (~withheld, withheld))))
        shown = (day for day, each in enumerate(daily, 1) if (effect := each.effect) and effect.excludes_zero)
        first[name] = next(shown, None)
        if name == "success":
            fixed = any(map(differs_by_a_fixed_interval, daily))
    return first, fixed


def differs_by_a_fixed_interval(comparison):
    one, other = comparison.advised, comparison.withheld
    if min(one.size, other.size) < 50:
        return False
    return abs(one.mean - other.mean) > 1.96 * (one.variance / one.size + other.variance / other.size) ** 0.5


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--simulations", type=int, default=1000)
    simulations, generator = parser.parse_args().simulations, np.random.default_rng(0)
    for case in CASES:
        rate, share, per_day, _, gain = case
        runs = [simulate(generator, *case) for _ in range(simulations)]
        line = dict(zip(("rate", "share", "per_day", "days", "gain"), case, strict=True))
        if gain:
            found = [per_day * first["success"] for first, _ in runs if first["success"]]
            said = conversations_needed(gain, rate + gain / 2, share, ERROR_RATE)
            line |= {"found": len(found), "median_conversations": int(np.median(found)), "said": said}
            line["found_by_then"] = sum(conversations <= said for conversations in found)
        else:
            line["claimed"] = sum(any(first.values()) for first, _ in runs)
            line["fixed_interval_claimed"] = sum(fixed for _, fixed in runs)
        print(json.dumps(line | {"of": simulations}), flush=True)


if __name__ == "__main__":
    main()
