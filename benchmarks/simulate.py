"""Simulate one cycle and the advice that follows, in one process, with the product's own code.

SPLIT holds skill/SKILL.md, orgs/*.jsonl, questions.jsonl, answers.jsonl and finished.jsonl, and may hold
skill/tools.json. Every node pins the others, and the noise is continuous. Prints a line of JSON for each
model, with the means over the organisations. Steps of failed runs count only towards `risk_auc`.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np

from kp_coordinator.training.optimiser import Optimiser
from kp_node.advice.advisor import Advisor
from kp_node.advice.shared import SharedModel
from kp_node.advice.training import train_local
from kp_node.base.encoder import Encoder, install_encoder
from kp_node.intake.chat import steps_of, trace_of
from kp_node.learning.features import examples_of
from kp_node.learning.gradients import clipped_sum
from kp_node.learning.toolset import Toolset
from kp_proto.advisor import DEFAULT_ROUNDS
from kp_proto.limits import DEFAULT_COVERAGE
from kp_proto.masking import SIGMA
from kp_proto.skill_md import parse_skill
from kp_proto.tools import Tool, parse_tools

RHO = {1: 0.0236, 4: 0.305}
"""The zCDP budget of each ε at δ = 1e-6."""


def read_lines(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def run_cycle(members, shape, nodes, rho, rounds, generator, start=None):
    """`members` are the examples of all the nodes, in any number of parts."""
    clip = 0.999 * (SIGMA * math.sqrt(2 * rho / rounds * (nodes - 1)) - math.sqrt(shape.update_size))
    optimiser = Optimiser(shape.layout(), start, rounds)
    for _ in range(rounds):
        weights = optimiser.query()
        signal = sum(clipped_sum(part, weights, np.ones(len(part), bool), shape) for part in members)
        noise = generator.normal(0, SIGMA * math.sqrt(nodes), shape.update_size)
        optimiser.update(np.rint(clip * signal + noise).astype(np.int64), nodes)
    return optimiser.result()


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


def means(scores):
    columns = {name: [one[name] for one in scores if one[name] is not None] for name in scores[0]}
    return {name: round(float(mean(values)), 2) for name, values in columns.items() if values}


class Simulation:
    def __init__(self, split, encoder):
        self.encoder = encoder
        if (split / "skill/tools.json").exists():
            self.tools = parse_tools((split / "skill/tools.json").read_text(encoding="utf-8"))
        else:
            skill = parse_skill((split / "skill/SKILL.md").read_text(encoding="utf-8"))
            self.tools = tuple(map(Tool, skill.tool_names))
        self.orgs = [[[trace_of(log)] for log in read_lines(path)] for path in sorted(split.glob("orgs/*"))]
        self.questions, finished = (
            [steps_of(line["messages"]) for line in read_lines(split / name)]
            for name in ("questions.jsonl", "finished.jsonl")
        )
        self._histories, self._answers = self.questions + finished, read_lines(split / "answers.jsonl")
        self.conversations = [conversation for org in self.orgs for conversation in org]
        self.examples = examples_of(self.conversations, Toolset(encoder, self.tools))
        self._asked = None

    def federate(self, epsilon, rounds, generator):
        shape = self.examples.shape
        weights = run_cycle([self.examples], shape, len(self.orgs), RHO[epsilon], rounds, generator)
        return SharedModel(shape, weights, self.tools)

    def scores(self, members, shared, coverage=DEFAULT_COVERAGE):
        """By model. `members` are each one's conversations, numbered as the answers number organisations."""
        found, count = {"local": [], "shared": [], "both": []}, len(self.questions)
        for org, conversations in enumerate(members):
            if local := train_local(conversations, self.tools, self.encoder, shared):
                advisor = Advisor(self.encoder, self.tools, shared, local)
                self._asked = self._asked or advisor.read(self._histories)
                for model, scores in found.items():
                    advice = advisor.answer(self._asked, model, coverage)
                    scores.append(score(advice[:count], self._answers, advice[count:], org))
        return {model: means(scores) for model, scores in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path)
    parser.add_argument("--encoder", type=Path, required=True, help="a hub model's folder, or a node's")
    parser.add_argument("--epsilon", type=int, choices=RHO, default=4)
    parser.add_argument("--rounds", type=int, default=DEFAULT_ROUNDS)
    parser.add_argument("--coverage", type=float, default=DEFAULT_COVERAGE)
    parser.add_argument("--seed", type=int, default=0, help="of the noise")
    parser.add_argument("--poison", action="store_true", help="shuffle the shared model's rows before use")
    parser.add_argument(
        "--own-runs", type=int, nargs="+", default=[], help="also try members with so many runs of all kinds"
    )
    args = parser.parse_args()

    generator = np.random.default_rng(args.seed)
    with tempfile.TemporaryDirectory() as folder:
        simulation = Simulation(
            args.split, Encoder(Path(folder), install_encoder(args.encoder, Path(folder)))
        )
        shared, runs = simulation.federate(args.epsilon, args.rounds, generator), simulation.conversations
        if args.poison:
            generator.shuffle(shared.shape.rows(shared.weights))
        groups = {"by kind": simulation.orgs} | {
            f"{count} runs": [[runs[at] for at in generator.permutation(len(runs))[:count]] for _ in range(3)]
            for count in args.own_runs
        }
        for name, members in groups.items():
            for model, figures in simulation.scores(members, shared, args.coverage).items():
                line = {"split": args.split.name, "members": name, "model": model, **figures}
                print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
