"""Simulate one cycle and the advice that follows, in one process, with the product's own code.

It is the quick way to try a change to the model. SPLIT is from `python -m benchmarks.splits`, of a set whose
members have the same tool names. Every node pins the others, and the noise is continuous. Prints a line of
JSON for each model, with the means over the organisations.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.scoring import means, score
from benchmarks.splits import read_lines
from kp_coordinator.training.optimiser import Optimiser
from kp_node.advice.advisor import Advisor
from kp_node.advice.shared import SharedModel
from kp_node.advice.training import train_local
from kp_node.base.encoder import Encoder, install_encoder
from kp_node.boundary.encoder_download import locate_encoder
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
    parser.add_argument("--encoder", default="english", help="as for `kp-node init`")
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
            args.split, Encoder(Path(folder), install_encoder(locate_encoder(args.encoder), Path(folder)))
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
