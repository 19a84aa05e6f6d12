"""Next-tool accuracy, alone and joined, beside Opacus with FedAvg. Figures are means over the members.

The shared model is the one that `kp-node demo` trained, and every member is asked about every kind of task.
The other groups are members that hold a random share of the same runs. A sum of clipped gradients does not
depend on who holds which run, so they get the same shared model. For the last, its tools' rows are shuffled.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.peers import fedavg
from benchmarks.peers.federation import trained_federation
from benchmarks.peers.options import Options, side_by_side
from benchmarks.scoring import means, score
from benchmarks.splits import Json, Split, read_lines, reworded
from kp_node.advice.advisor import Advisor, Asked
from kp_node.advice.advisors import advisor_for, shared_model
from kp_node.advice.questions import read_questions
from kp_node.advice.shared import SharedModel
from kp_node.advice.training import train_local
from kp_node.home import Home
from kp_node.intake.chat import trace_of
from kp_node.skills.mapping import tools_of

_FEW_RUNS = 50


def measure(options: Options) -> Json:
    found = side_by_side(partial(_measure, options, name) for name in options.sets)
    return {"sets": dict(zip(options.sets, found, strict=True))}


class _Exam:
    """The questions in one wording. Their features take most of the time, so they are made once."""

    def __init__(self, split: Split, org: int, advisor: Advisor) -> None:
        folder = split.asked(org)
        histories = [
            each for name in ("questions", "finished") for each in read_questions(folder / f"{name}.jsonl")
        ]
        self._asked: Asked = advisor.read(histories)
        self._answers = read_lines(folder / "answers.jsonl")

    def scores(self, advisor: Advisor, org: int | None) -> Json:
        """`org` is the organisation whose kinds of task count as the member's own."""
        count, found = len(self._answers), {}
        for label, model in (("alone", "local"), ("shared", "shared"), ("joined", "both")):
            advice = advisor.answer(self._asked, model)
            found[label] = score(advice[:count], self._answers, advice[count:], org)
        return found


def _measure(options: Options, name: str) -> Json:
    split, homes = trained_federation(options, name)
    exams: dict[int, _Exam] = {}
    groups: dict[str, list[Json]] = {"own_kinds": [], "same_work": [], "few_runs": [], "poisoned": []}
    for org, home in enumerate(homes):
        advisor, wording = advisor_for(home, name, "both"), org % len(split.wordings)
        exam = exams[wording] = exams.get(wording) or _Exam(split, org, advisor)
        shared, share = shared_model(home, tools_of(home.db, name)), split.training[org :: len(homes)]
        assert shared
        member = partial(_member, split, org, home)
        groups["own_kinds"].append(exam.scores(advisor, org))
        groups["same_work"].append(exam.scores(member(share, shared), None))
        groups["few_runs"].append(exam.scores(member(share[:_FEW_RUNS], shared), None))
        if org < len(split.wordings):
            groups["poisoned"].append(exam.scores(member(share, _poisoned(shared)), None))
    return {
        "tools": len(split.model),
        "runs": len(split.training),
        "opacus_fedavg": fedavg.tuned(split, options.epsilon),
    } | {group: means(members) for group, members in groups.items()}


def _member(split: Split, org: int, home: Home, runs: list[Json], shared: SharedModel) -> Advisor:
    """One with the tools and the mapping of `home`, and other runs."""
    tools = tools_of(home.db, split.name).own
    conversations = [[trace_of(reworded(run, split.wording_of(org)))] for run in runs]
    return Advisor(home.encoder, tools, shared, train_local(conversations, tools, home.encoder, shared))


def _poisoned(shared: SharedModel) -> SharedModel:
    weights = shared.weights.copy()
    np.random.default_rng(0).shuffle(shared.shape.rows(weights))
    return replace(shared, weights=weights)
