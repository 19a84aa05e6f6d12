"""The default shortlist's size and coverage, beside search over the tools' definitions.

Each member is asked about the same held-out conversations, of every member's kinds of task, in its own tool
names. Figures are means over the members. Search runs on the sets that have definitions. It is favoured: for
each wording, its turns of history, the text that it indexes and the way it cuts its ranking are chosen on
those very conversations, to give the shortest list that covers as much as the product's did.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

from benchmarks.peers import search
from benchmarks.peers.federation import trained_federation
from benchmarks.peers.lists import Turns
from benchmarks.peers.options import Options, side_by_side
from benchmarks.scoring import means
from benchmarks.splits import Json, Split, Wording, names_called, reworded
from kp_node.advice.advisors import advisor_for
from kp_node.intake.chat import trace_of

Searcher = Callable[[Sequence[str], Sequence[str]], search.Matrix]

# A growing list remembers by itself, so it needs less history.
_HISTORY = {
    "bm25": {"at_calls": (1, 2, 3, 4, 6, 10, 20), "growing": (1, 2, 3, 6)},
    "minilm": {"at_calls": (1, 2, 3, 4, 6), "growing": (1, 2, 3)},
}
_INDEXED = {"with parameters": search.text_of, "without parameters": search.brief_text_of}


def measure(options: Options) -> Json:
    found = side_by_side(partial(_measure, options, name) for name in options.sets)
    return {"sets": dict(zip(options.sets, found, strict=True))}


def exam_of(options: Options, split: Split) -> list[Json]:
    """Good advice is what worked, so failed runs are left out."""
    return [run for run in split.held_out if run["success"] is not False][: options.conversations]


def _measure(options: Options, name: str) -> Json:
    split, homes = trained_federation(options, name)
    exam, members = exam_of(options, split), []
    traces = [[trace_of(reworded(run, wording)) for run in exam] for wording in split.wordings]
    for org, home in enumerate(homes):
        advisor, figures = advisor_for(home, name, "both"), {}
        for label, model in (("product", "both"), ("alone", "local")):
            advised = [advisor.advise_along([trace], model) for trace in traces[org % len(traces)]]
            called = [[decision.called for decision, _ in pairs] for pairs in advised]
            turns = Turns(list(split.wording_of(org).values()), called)
            offered = turns.flags([advice.shortlist for pairs in advised for _, advice in pairs])
            figures[label] = {
                "at_calls": turns.at_calls(offered[turns.calls]),
                "growing": turns.growing(offered),
            }
        members.append(figures)
    figures = means(members)
    if split.has_definitions:
        covered = {form: found["covered"] for form, found in figures["product"].items()}
        figures |= searches(options, split, covered)
    sizes = {"conversations": len(exam), "turns": len(turns.calls), "calls": int(turns.calls.sum())}
    return {"tools": len(split.model), "own_names": split.has_definitions} | sizes | figures


def searches(options: Options, split: Split, covered: dict[str, float]) -> Json:
    exam, figures = exam_of(options, split), {}
    for name, searcher in (("bm25", search.bm25), ("minilm", search.MiniLM(options.cache))):
        tuned = [_tuned(searcher, _HISTORY[name], exam, wording, covered) for wording in split.wordings]
        figures[name] = means([tuned[org % len(tuned)] for org in range(split.orgs)])
        figures[name]["chosen"] = {form: [each[form]["setting"] for each in tuned] for form in covered}
    return figures


def _tuned(searcher: Searcher, history: Json, exam: list[Json], wording: Wording, covered: Json) -> Json:
    tools, conversations = list(wording.values()), [reworded(run, wording)["messages"] for run in exam]
    called = [[names_called(each) for each in run if each["role"] == "assistant"] for run in conversations]
    turns = Turns(tools, called)
    before = [run[:at] for run in conversations for at, each in enumerate(run) if each["role"] == "assistant"]
    before_calls = [messages for messages, calls in zip(before, turns.calls, strict=True) if calls]
    tried: dict[str, list[Json]] = {"at_calls": [], "growing": []}
    for length, (indexed, text_of) in product(history["at_calls"], _INDEXED.items()):
        grows = length in history["growing"]
        queries = [search.query_of(messages, length) for messages in (before if grows else before_calls)]
        scores = searcher(queries, list(map(text_of, tools)))
        found = {
            "at_calls": turns.shortest_at_calls(
                scores[turns.calls] if grows else scores, covered["at_calls"]
            ),
            "growing": turns.shortest_growing(scores, covered["growing"]) if grows else (),
        }
        for form, cuts in found.items():
            tried[form] += (cut | {"setting": f"{length} turns, {indexed}, {cut['rule']}"} for cut in cuts)
    return {form: min(cuts, key=lambda cut: cut["tools"]) for form, cuts in tried.items()}
