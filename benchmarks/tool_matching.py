"""How often `kp-node tools match` is right, and how long it takes.

Give it the model's wording and then the members': JSON objects that map the same keys to tool definitions.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

from kp_node.base.encoder import Encoder, install_encoder
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.skills.proposals import propose
from kp_proto.limits import MAX_TOOLS
from kp_proto.tools import Tool, read_tools


def read_wording(path: Path) -> tuple[Tool, ...]:
    by_key = json.loads(path.read_text(encoding="utf-8"))
    return read_tools([by_key[key] for key in sorted(by_key)])


def precision_and_recall(own, model, encoder, lacking: int, trials: int) -> str:
    """Each side lacks `lacking` tools that the other has."""
    rng = random.Random(0)
    right = proposed = common = 0
    for _ in range(trials):
        order = rng.sample(range(len(own)), len(own))
        truth = {own[index].name: model[index].name for index in order[2 * lacking :]}
        theirs = [model[index] for index in order[:lacking] + order[2 * lacking :]]
        for local, shared, _ in propose([own[index] for index in order[lacking:]], theirs, encoder):
            right += truth.get(local, "") == shared
            proposed += shared is not None
        common += len(truth)
    return f"{100 * right / max(proposed, 1):5.1f} / {100 * right / common:5.1f}"


def at_the_limit(tools: tuple[Tool, ...]) -> list[Tool]:
    cycled = (tools[number % len(tools)] for number in range(MAX_TOOLS))
    return [Tool(f"{tool.name}{n}", tool.description, tool.parameters) for n, tool in enumerate(cycled)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("members", type=Path, nargs="+")
    parser.add_argument("--encoder", default="english")
    parser.add_argument("--trials", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        encoder = Encoder(Path(folder), install_encoder(locate_encoder(options.encoder), Path(folder)))
    model = read_wording(options.model)

    print(f"{'Precision / recall':20}{'All tools':16}{'Lacking a fifth':18}The same, without parameters")
    for path in options.members:
        own, fifth = read_wording(path), round(len(model) / 5)
        bare = [Tool(tool.name, tool.description) for tool in own]
        print(
            f"{path.stem:20}{precision_and_recall(own, model, encoder, 0, 1):16}"
            f"{precision_and_recall(own, model, encoder, fifth, options.trials):18}"
            f"{precision_and_recall(bare, model, encoder, fifth, options.trials)}"
        )
    for ours, theirs in ((own, model), (at_the_limit(own), at_the_limit(model))):
        started = time.process_time()
        propose(ours, theirs, encoder)
        print(f"{len(ours):,} tools a side: {time.process_time() - started:.2f} s of CPU")


if __name__ == "__main__":
    main()
