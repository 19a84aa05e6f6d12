"""How often `kp-node experiment` claims an effect when it is read daily, in simulated experiments.

    python -m benchmarks.experiment

Prints a JSON line for each case. `claimed` counts the simulations in which any reading of any measure showed
an effect, and `fixed_interval_claimed` those in which an ordinary 95% interval of success did.
"""

import argparse
import json

import numpy as np

from kp_node.advice.experiments import ERROR_RATE, GAIN, MEASURES, Comparison
from kp_node.advice.intervals import LEAST_IN_AN_ARM, Sample, conversations_needed

# The rate of success without advice, the share withheld, conversations a day, days, and the gain.
CASES = (
    (0.7, 0.5, 40, 365, 0),
    (0.97, 0.1, 30, 180, 0),
    (0.5, 0.05, 150, 60, 0),
    (0.7, 0.5, 100, 120, GAIN),
    (0.5, 0.5, 100, 120, GAIN),
    (0.7, 0.1, 200, 150, GAIN),
)


def readings(values, chosen, per_day):
    """An arm's size, total and sum of squares at the end of each day."""
    kept = values * chosen
    return np.array([each.reshape(-1, per_day).sum(axis=1).cumsum() for each in (chosen, kept, kept * kept)])


def days_past_a_fixed_interval(arms):
    sizes, totals, squares = np.stack(arms, axis=1)
    means = totals / sizes.clip(min=1)
    errors = ((squares - totals * means) / (sizes * (sizes - 1)).clip(min=1)).sum(axis=0) ** 0.5
    return np.flatnonzero((sizes.min(axis=0) >= LEAST_IN_AN_ARM) & (abs(means[0] - means[1]) > 1.96 * errors))


def simulate(generator, rate, share, per_day, days, gain):
    """The first day on which each measure showed an effect, and whether a fixed interval ever did."""
    count = per_day * days
    withheld = generator.random(count) < share
    measures = [1.0 * (generator.random(count) < rate + gain * ~withheld)]
    if not gain:
        measures += list(1.0 * generator.geometric(0.2, (2, count)))
        measures += list(np.rint(generator.lognormal(8, 1.5, (2, count))))  # a few conversations take most
    first, fixed = {}, {}
    for name, values in zip(MEASURES, measures, strict=False):
        arms = [readings(values, arm, per_day) for arm in (~withheld, withheld)]
        # The command's interval is always the wider, so on other days it can show nothing.
        fixed[name] = days_past_a_fixed_interval(arms).tolist()
        effects = (
            (day, Comparison(*(Sample(*arm[:, day].tolist()) for arm in arms)).effect) for day in fixed[name]
        )
        first[name] = next((day + 1 for day, effect in effects if effect.excludes_zero), None)
    return first, bool(fixed["success"])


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
