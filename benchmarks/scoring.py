"""Scores for advice on a split's held-out questions. Steps of failed runs count only towards `risk_auc`."""

import json
from statistics import fmean

import numpy as np

from benchmarks.splits import read_lines


def percent(flags):
    flags = list(flags)
    return 100 * sum(flags) / len(flags) if flags else None


def says_reply(advice):
    return advice.reply_probability > advice.probabilities[0]


def score(advice, answers, finished, org):
    good = [pair for pair in zip(advice, answers, strict=True) if pair[1]["success"] is not False]
    right = np.array([given.names[0] in answer["tools"] for given, answer in good])
    covered = np.array([set(answer["tools"]) <= set(given.shortlist) for given, answer in good])
    sizes = np.array([len(given.shortlist) for given, _ in good])
    own = np.array([answer["org"] == org for _, answer in good])
    return {
        "top1": percent(right),
        "top1_own": percent(right[own]),
        "top1_unseen": percent(right[~own]),
        "covered": percent(covered),
        "covered_own": percent(covered[own]),
        "shortlist_size": sizes.mean(),
        "shortlist_size_own": sizes[own].mean() if own.any() else None,
        "says_reply": percent(says_reply(given) for given, _ in good),
        "says_reply_when_finished": percent(map(says_reply, finished)),
        "urges_a_call_when_finished": percent(given.probabilities[0] > 0.5 for given in finished),
        "calibration": calibration_error([given for given, _ in good], right),
        "risk_auc": risk_auc(advice, answers),
    }


def risk_auc(advice, answers):
    risks = np.array([0.5 if given.failure_risk is None else given.failure_risk for given in advice])
    failed, passed = (risks[[answer["success"] is value for answer in answers]] for value in (False, True))
    return float(np.sign(failed[:, None] - passed).mean() + 1) / 2 if len(failed) and len(passed) else None


def calibration_error(advice, right):
    """The mean gap, in points, between the first tool's chance given a call and its accuracy, in ten bins."""
    chances = np.array([given.probabilities[0] / sum(given.probabilities) for given in advice])
    bins = (10 * chances).astype(int).clip(max=9)
    return 100 * float(np.abs(np.bincount(bins, chances - right)).sum()) / len(chances)


def top1_of_output(split, output):
    """From what `kp-node advise` printed for the questions in the folder `split`."""
    pairs = zip(map(json.loads, output.splitlines()), read_lines(split / "answers.jsonl"), strict=True)
    good = [(advice, answer) for advice, answer in pairs if answer["success"] is not False]
    return round(percent(advice["tools"][0]["name"] in answer["tools"] for advice, answer in good), 1)


def means(figures):
    """Of nested figures, key by key, leaving out text and those that are None."""
    known = [figure for figure in figures if figure is not None and not isinstance(figure, str)]
    if known and isinstance(known[0], dict):
        found = {key: means([figure[key] for figure in known]) for key in known[0]}
        return {key: value for key, value in found.items() if value is not None}
    return round(fmean(known), 3) if known else None
