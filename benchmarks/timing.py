"""Can a coordinator tell, from reply times, whether a node holds one long conversation?

Two nodes hold the same conversations, and one holds a long one more. Each is asked in turn, through its real
participant and gate. The figure is the chance that a reply of the second is slower than one of the first:
0.5 is a coin, and `p` is the chance of a figure so far from that by luck. `unpadded` is when the work was
done, and shows that the experiment can tell the two apart.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from scipy.stats import mannwhitneyu

from kp_node.boundary.encoder_download import locate_encoder
from kp_node.boundary.pacing import wait_until
from kp_node.demo import canaries
from kp_node.demo.canaries import SKILL, TOOLS
from kp_node.demo.direct import DirectNode, StandIn, pin_all
from kp_node.home import CONFIG, Home, create_home
from kp_node.store import tools
from kp_proto.limits import MAX_ROUNDS
from kp_proto.tools import Tool
from kp_proto.wire.cycle_pb2 import Plan, Reply, Round

_PEERS = [Ed25519PrivateKey.generate() for _ in range(2)]
_NEW_MODELS, _FIRST_ROUNDS = 20, 40  # with the later rounds, these must fit in one conversation's budget


class TimedNode(DirectNode):
    def __init__(self, home: Home, conversations: int, long_calls: int) -> None:
        super().__init__(canaries.federated_node(home, epsilon=4))
        words, rng = canaries.words_of(home), random.Random(0)

        def text(length: int) -> str:
            return " ".join(rng.choices(words, k=length))

        logs = [
            canaries.log_of(f"run-{n}", text(20), rng.sample(TOOLS, 3), text(20))
            for n in range(conversations)
        ]
        if long_calls:
            logs.append(canaries.log_of("long", text(2000), rng.choices(TOOLS, k=long_calls), text(200)))
        canaries.store_logs(home, logs)
        pin_all(home, _PEERS)
        (home.path / CONFIG).write_text("federation.offers_per_day = 1000")
        while not self.preparations.advance():
            pass
        self.seconds: dict[tuple[str, str], list[float]] = defaultdict(list)

    def timed(self, what: str, instruction: Plan | Round) -> Reply:
        began_at = time.monotonic()
        reply = self.ask(instruction)
        self.seconds[what, "unpadded"].append(time.monotonic() - began_at)
        wait_until(self.due)
        self.seconds[what, "as sent"].append(time.monotonic() - began_at)
        if reply.refusal:
            raise RuntimeError(f"the node refused: {reply}")
        return reply

    def join(self, what: str) -> None:
        self._plan = canaries.plan_of(self.home, MAX_ROUNDS)
        self._cohort = [self.timed(what, self._plan).key, *(StandIn(self._plan, peer).key for peer in _PEERS)]

    def train(self, what: str, number: int) -> None:
        self.timed(what, canaries.round_of(self.home, self._plan, self._cohort, number))


def experiment(nodes: list[TimedNode], trials: int) -> None:
    def in_turn() -> list[TimedNode]:
        return random.sample(nodes, 2)

    for _ in range(trials):
        for node in in_turn():
            node.join("offer")
    for trial in range(_NEW_MODELS):
        for node in in_turn():
            tools.save_model(node.home.db, SKILL, "", [Tool(name, f"Edition {trial}") for name in TOOLS])
            node.join("offer")
            node.train("first round of a changed model", 1)
    for _ in range(_FIRST_ROUNDS):
        for node in in_turn():
            node.join("offer")
            node.train("first round", 1)
    for number in range(2, 2 + min(trials, MAX_ROUNDS - _NEW_MODELS - _FIRST_ROUNDS)):
        for node in in_turn():
            node.train("later round", number)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=100)
    parser.add_argument("--calls", type=int, default=300, help="in the long conversation")
    parser.add_argument("--trials", type=int, default=110)
    options, encoder = parser.parse_args(), locate_encoder()
    with tempfile.TemporaryDirectory() as scratch:
        without, with_it = nodes = [
            TimedNode(create_home(Path(scratch, str(calls)), encoder), options.conversations, calls)
            for calls in (0, options.calls)
        ]
        experiment(nodes, options.trials)
    for (what, when), short in without.seconds.items():
        long = with_it.seconds[what, when]
        test = mannwhitneyu(long, short)
        figures = {
            "replies": len(long),
            "median_ms": [round(1000 * statistics.median(each), 1) for each in (short, long)],
            "slower": round(test.statistic / len(long) / len(short), 2),
            "p": float(f"{test.pvalue:.1g}"),
        }
        print(json.dumps({"reply": what, "time": when} | figures))


if __name__ == "__main__":
    main()
