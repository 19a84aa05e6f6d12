"""Whole conversations with a list of tools that only grows, as the adapters keep it.

The list is brought up to date before every turn of the agent, whether it then calls or replies. A tool that
was missed joins it, as it would through the tool that finds more. Prints JSON, with means over the members.
"""

import argparse
import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from benchmarks.simulate import Simulation, means, read_lines
from kp_node.advice.advisor import Advisor
from kp_node.advice.training import train_local
from kp_node.base.encoder import Encoder, install_encoder
from kp_node.intake.chat import trace_of
from kp_proto.advisor import DEFAULT_ROUNDS
from kp_proto.tools import dump_tools


def follow(advisor, conversations, sizes):
    """`sizes` are the tokens in each tool's definition."""
    lengths, tokens, covered, changes, last = [], [], [], 0, []
    for traces in conversations:
        offered = set()
        for decision, advice in advisor.advise_along(traces):
            called = sizes.keys() & decision.called
            changes += bool(offered) and not offered.issuperset(advice.shortlist)
            offered.update(advice.shortlist)
            lengths.append(len(offered))
            tokens.append(sum(sizes[name] for name in offered))
            if called:
                covered.append(called <= offered)
                changes += not covered[-1]
            offered |= called
        last.append(len(offered))
    return {
        "covered": 100 * np.mean(covered),
        "tools_offered": np.mean(lengths),
        "tools_at_the_end": np.mean(last),
        "definition_tokens_saved": 100 * (1 - np.mean(tokens) / sum(sizes.values())),
        "changes_per_conversation": changes / len(conversations),
        "turns_per_conversation": len(lengths) / len(conversations),
    }


def held_out(split, runs):
    dealt = {log["id"] for path in split.glob("orgs/*") for log in read_lines(path)}
    with gzip.open(runs, "rt", encoding="utf-8") as lines:
        logs = [log for log in map(json.loads, lines) if log["id"] not in dealt]
    return [[trace_of(log)] for log in logs if log["success"] is not False]


def token_counts(tools, encoder_folder):
    """By the encoder's tokenizer, which is near enough to a language model's for a ratio."""
    tokenizer = Tokenizer.from_file(str(encoder_folder / "tokenizer.json"))
    tokenizer.padding = tokenizer.truncation = None
    tokenizer = tokenizer.compile()
    return {tool.name: len(tokenizer.encode(dump_tools([tool])).ids) for tool in tools}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path, help="with the names that RUNS has")
    parser.add_argument("runs", type=Path, help="the gzipped logs that the split was made from")
    parser.add_argument("--encoder", type=Path, required=True, help="a hub model's folder, or a node's")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        encoder = Encoder(Path(folder), install_encoder(args.encoder, Path(folder)))
        simulation, exam = Simulation(args.split, encoder), held_out(args.split, args.runs)
        tools, members = simulation.tools, simulation.orgs
        shared, figures = simulation.federate(4, DEFAULT_ROUNDS, np.random.default_rng(0)), []
        for number, conversations in enumerate(members):
            advisor = Advisor(encoder, tools, shared, train_local(conversations, tools, encoder, shared))
            figures.append(follow(advisor, exam[number :: len(members)], token_counts(tools, Path(folder))))
        print(json.dumps({"split": args.split.name, "tools": len(tools), **means(figures)}))


if __name__ == "__main__":
    main()
