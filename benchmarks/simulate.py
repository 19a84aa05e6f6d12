"""Simulate one cycle in one process, with the product's features, gradients and optimiser.

SPLIT holds skill/SKILL.md, orgs/*.jsonl, questions.jsonl and answers.jsonl. Every node pins the others, and
the noise is continuous. Prints the shared model's accuracy, and with --mix each organisation's, as JSON.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import yaml

from kp_coordinator.training.optimiser import Optimiser
from kp_node.advice.advisor import Advisor
from kp_node.advice.local import train_local
from kp_node.base.encoder import Encoder, install_encoder
from kp_node.intake.chat import steps_of, trace_of
from kp_node.learning.features import examples_of
from kp_node.learning.gradients import clipped_sum
from kp_proto.advisor import DEFAULT_ROUNDS, Shape
from kp_proto.masking import SIGMA

RHO = {1: 0.0236, 4: 0.305}
"""The zCDP budget of each ε at δ = 1e-6."""


def read_lines(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def run_cycle(examples, nodes, rho, rounds, generator, start=None):
    shape = examples.shape
    clip = 0.999 * (SIGMA * math.sqrt(2 * rho / rounds * (nodes - 1)) - math.sqrt(shape.update_size))
    optimiser = Optimiser(shape.layout(), start, rounds)
    for _ in range(rounds):
        signal = clip * clipped_sum(examples, optimiser.query(), np.ones(len(examples), bool))
        noise = generator.normal(0, SIGMA * math.sqrt(nodes), shape.update_size)
        optimiser.update(np.rint(signal + noise).astype(np.int64), nodes)
    return optimiser.result()


def top1(advice, answers, orgs):
    """The percentage of right first answers in the given organisations' runs that did not fail."""
    hits = [
        given.tools[0].name in answer["tools"]
        for given, answer in zip(advice, answers, strict=True)
        if answer["success"] is not False and answer["org"] in orgs
    ]
    return 100 * mean(hits) if hits else None


def risk_auc(advice, answers):
    risks = np.array([0.5 if given.failure_risk is None else given.failure_risk for given in advice])
    failed, passed = (risks[[answer["success"] is value for answer in answers]] for value in (False, True))
    return float(np.sign(failed[:, None] - passed).mean() + 1) / 2 if len(failed) and len(passed) else None


def calibration_error(advice, answers):
    """The mean gap, in points, between the first answer's probability and its accuracy, over ten bins."""
    chances = np.array([given.tools[0].probability for given in advice])
    right = [given.tools[0].name in answer["tools"] for given, answer in zip(advice, answers, strict=True)]
    bins = (10 * chances).astype(int).clip(max=9)
    return 100 * float(np.abs(np.bincount(bins, chances - right)).sum()) / len(chances)


def poisoned(shared, generator):
    """The model with its tools' rows dealt out at random, as a member's false sums could leave it."""
    shape, weights = shared[0], shared[1].copy()
    generator.shuffle(shape.rows(weights))
    return shape, weights


def compare_models(orgs, encoder, shared, questions, answers):
    """Each model's accuracy on an organisation's own kinds of task and on the rest, averaged over them."""
    figures = {}
    for org, units in enumerate(orgs):
        if (local := train_local(units, shared[0].tools, encoder, shared)) is None:
            continue
        for model in ("local", "shared", "both"):
            advice = Advisor(encoder, shared, local).advise(questions, model)
            figures.setdefault(f"{model}_calibration", []).append(calibration_error(advice, answers))
            for kind, owners in (("own", {org}), ("unseen", set(range(len(orgs))) - {org})):
                if (figure := top1(advice, answers, owners)) is not None:
                    figures.setdefault(f"{model}_{kind}", []).append(figure)
    return {name: mean(values) for name, values in figures.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path)
    parser.add_argument(
        "--encoder", type=Path, required=True, help="a hub model's folder, or a node's encoder"
    )
    parser.add_argument("--epsilon", type=int, nargs="+", choices=RHO, default=[4])
    parser.add_argument("--rounds", type=int, default=DEFAULT_ROUNDS)
    parser.add_argument("--seed", type=int, default=0, help="of the noise")
    parser.add_argument("--mix", action="store_true")
    parser.add_argument("--poison", action="store_true", help="spoil the shared model before using it")
    args = parser.parse_args()

    skill = next(yaml.safe_load_all((args.split / "skill" / "SKILL.md").read_text(encoding="utf-8")))
    orgs = [[[trace_of(log)] for log in read_lines(path)] for path in sorted(args.split.glob("orgs/*.jsonl"))]
    questions = [steps_of(line["messages"]) for line in read_lines(args.split / "questions.jsonl")]
    answers = read_lines(args.split / "answers.jsonl")
    with tempfile.TemporaryDirectory() as folder:
        encoder = Encoder(Path(folder), install_encoder(args.encoder, Path(folder)))
        shape = Shape(tuple(skill["allowed-tools"]), encoder.id)
        examples = examples_of((unit for units in orgs for unit in units), shape, encoder)
        for epsilon in args.epsilon:
            generator = np.random.default_rng(args.seed)
            shared = shape, run_cycle(examples, len(orgs), RHO[epsilon], args.rounds, generator)
            if args.poison:
                shared = poisoned(shared, generator)
            advice = Advisor(encoder, shared, None).advise(questions, "shared")
            figures = {"top1": top1(advice, answers, range(len(orgs))), "risk_auc": risk_auc(advice, answers)}
            figures["calibration"] = calibration_error(advice, answers)
            if args.mix:
                figures |= compare_models(orgs, encoder, shared, questions, answers)
            rounded = {name: figure and round(figure, 3) for name, figure in figures.items()}
            print(json.dumps({"split": args.split.name, "epsilon": epsilon, **rounded}), flush=True)


if __name__ == "__main__":
    main()
