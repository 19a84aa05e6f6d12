"""Next-tool accuracy with ten organisations, by the reference score tool, as the mean over the split seeds.

The product's cycles run in one process (direct_cycle.py), and one is confirmed with `kp-node demo`. "Alone"
is the mean of the organisations' local models, and "pooled" the local model of a node that holds every run.
The default mix is measured on the first seed, as the mean over the organisations that have such questions.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.peers import fedavg
from benchmarks.peers.direct_cycle import trained_copies
from benchmarks.peers.federation import kp_node, load, new_home, pin_each_other
from benchmarks.peers.options import Options, side_by_side
from benchmarks.peers.splits import Json, Split
from kp_node.advice.advisor import Advisor, Asked, ModelChoice
from kp_node.advice.advisors import advisor_for
from kp_node.advice.questions import read_questions
from kp_node.advice.shared import SharedModel
from kp_node.home import Home

_MIX_EPSILON = 4


def measure(options: Options) -> Json:
    cells = [(name, seed) for seed in options.seeds for name in options.sets]
    jobs = [partial(_through_the_demo, options.reference, *cells[0])]
    demo, *found = side_by_side(jobs + [partial(_measure, options, *cell) for cell in cells])
    by_cell = dict(zip(cells, found, strict=True))
    return {
        "seeds": options.seeds,
        "sets": {name: _mean([by_cell[name, seed] for seed in options.seeds]) for name in options.sets},
        "product_by_seed": {
            name: {seed: by_cell[name, seed]["product"] for seed in options.seeds} for name in options.sets
        },
        "demo": demo | {"in_one_process": found[0]["product"][_MIX_EPSILON]["top1"]},
    }


class _Exam:
    def __init__(self, split: Split) -> None:
        self._split, self._questions = split, list(read_questions(split.questions))
        self._asked: Asked | None = None

    def score(self, advisor: Advisor, model: ModelChoice, org: int = 0) -> Json:
        # Some forty advisors sit the exam, and nearly all the time would go on the same features.
        self._asked = self._asked or advisor.read(self._questions)
        advice = [given.to_dict(limit=3) for given in advisor.answer(self._asked, model)]
        return self._split.score(advice, org)

    def score_home(self, home: Home, model: ModelChoice, org: int = 0) -> Json:
        return self.score(advisor_for(home, self._split.name, model), model, org)

    def score_each(self, homes: list[Home], model: ModelChoice) -> Json:
        return dict(_mean([self.score_home(home, model, org) for org, home in enumerate(homes)]))


def _measure(options: Options, name: str, seed: int, scratch: Path) -> Json:
    split = Split.make(options.reference, name, seed, scratch)
    exam, examples = _Exam(split), split.examples(split.training_runs())
    pooled = new_home(scratch / "pooled", split.skill)
    for log in split.logs:
        load(pooled, name, log)
    train = partial(trained_copies, _loaded_homes(split, scratch), skill=name, shape=split.shape)
    trained = {epsilon: train(scratch / str(epsilon), epsilon=epsilon) for epsilon in fedavg.EPSILONS}
    figures: Json = {"product": {}, "opacus_fedavg": {}, "product_over_opacus": {}}
    for epsilon, homes in trained.items():
        weights = fedavg.train(examples, len(homes), epsilon, fedavg.tuned(name, epsilon), seed)
        peer = exam.score(Advisor(split.encoder, (), SharedModel(split.shape, weights), None), "shared")[
            "top1"
        ]
        ours = _headline(exam.score_home(homes[0], "shared"))
        figures["product"][epsilon], figures["opacus_fedavg"][epsilon] = ours, {"top1": peer}
        figures["product_over_opacus"][epsilon] = ours["top1"] / peer

    honest = trained[_MIX_EPSILON]
    mix = {"local": exam.score_each(honest, "local")}
    figures |= {"alone": _headline(mix["local"]), "pooled": _headline(exam.score_home(pooled, "local"))}
    if seed == options.seeds[0]:
        poisoned = train(scratch / "poisoned", epsilon=_MIX_EPSILON, poisoned=True)
        for prefix, homes in (("", honest), ("poisoned_", poisoned)):
            mix[f"{prefix}shared"] = exam.score_each(homes, "shared")
            mix[f"{prefix}both"] = exam.score_each(homes, "both")
        figures["mix"] = {
            key: {"own": got["top1_own"], "others": got["top1_unseen"]} for key, got in mix.items()
        }
    return figures


def _loaded_homes(split: Split, scratch: Path) -> list[Path]:
    homes = [new_home(scratch / log.stem, split.skill) for log in split.logs]
    pin_each_other(homes)
    for home, log in zip(homes, split.logs, strict=True):
        load(home, split.name, log)
        home.db.close()
    return [home.path for home in homes]


def _through_the_demo(reference: Path, name: str, seed: int, scratch: Path) -> Json:
    split, kept = Split.make(reference, name, seed, scratch), scratch / "kept"
    kp_node("demo", "--from", split.folder, "--epsilon", _MIX_EPSILON, "--keep", kept)
    advice = kp_node(
        "--home", kept / "org-00", "advise", split.questions, "--skill", name, "--model", "shared"
    )
    return {"set": name, "seed": seed, "epsilon": _MIX_EPSILON, "top1": split.score(advice)["top1"]}


def _headline(scores: Json) -> Json:
    return {name: scores[name] for name in ("top1", "risk_auc")}


def _mean(figures: Iterable[Any]) -> Any:
    """The mean of nested figures, key by key, over those that are not None."""
    known = [figure for figure in figures if figure is not None]
    if known and isinstance(known[0], dict):
        return {key: _mean(figure.get(key) for figure in known) for key in known[0]}
    return mean(known) if known else None
