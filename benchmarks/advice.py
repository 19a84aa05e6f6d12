"""Time the advisor itself, in one process: advice_over_http.py adds the daemon and the client.

RUNS is a gzipped JSON Lines file of chat logs. The shared model has made-up weights and other names for the
tools, so every question is read once for each model, which is the slower case. Prints milliseconds of CPU.
"""

import argparse
import gzip
import json
import statistics
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from kp_node.advice.advisor import Advisor
from kp_node.advice.mixing import Mix
from kp_node.advice.shared import SharedModel
from kp_node.advice.training import train_local
from kp_node.base.encoder import Encoder, install_encoder
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.intake.chat import steps_of, trace_of
from kp_node.learning.context import Context
from kp_proto.advisor import Shape
from kp_proto.limits import MAX_TOOLS
from kp_proto.tools import Tool, words_in

LONG = 600


def timed(work, items):
    times = []
    for item in items:
        started = time.process_time()
        work(item)
        times.append(1000 * (time.process_time() - started))
    if len(times) == 1:
        return round(times[0])
    return {"p50": round(statistics.median(times), 2), "p95": round(statistics.quantiles(times, n=20)[-1], 2)}


def tools_for(logs, count):
    """The tools that the logs call, and more that are named with the words of their dialogues."""
    steps = [step for log in logs for step in steps_of(log["messages"])]
    names = dict.fromkeys(step.tool.name for step in steps if step.tool)
    words = sorted(
        {word for step in steps if step.x_role for word in words_in(step.content) if word.isalpha()}
    )
    generator = np.random.default_rng(0)
    while len(names) < count:
        names["_".join(generator.choice(words, 3))] = None
    return [Tool(name, " ".join(generator.choice(words, 12))) for name in names]


def measure(encoder, logs, stored, count):
    tools = tools_for(logs, count)
    mapping = {tool.name: f"shared.{tool.name}" for tool in tools}
    shape = Shape(tuple(mapping.values()), encoder.id)
    weights = np.random.default_rng(0).normal(size=shape.weight_count).astype(np.float32)
    shared, conversations = (
        SharedModel(shape, weights, mapping=mapping),
        [[trace_of(log)] for log in logs[:stored]],
    )
    started = time.process_time()
    local = train_local(conversations, tools, encoder, shared)
    training = round(1000 * (time.process_time() - started))
    vars(local)["mix"] = Mix()  # The node has found the made-up model useless, and would not consult it.
    advisor, context = Advisor(encoder, tools, shared, local), Context(encoder)
    short = [steps_of(log["messages"][: len(log["messages"]) // 2 + 1]) for log in logs[stored:]]
    long = steps_of([message for log in logs[stored:] for message in log["messages"]][: 2 * LONG])

    def next_step(step):
        context.add(step)
        to_json(advisor.advise_on(context).to_dict())

    for step in long[:LONG]:
        context.add(step)
    return {
        "tools": len(tools),
        "training": training,
        "first answer, untrained": timed(
            lambda history: Advisor(encoder, tools, shared, None).advise([history]), short[:1]
        ),
        "a whole short history": timed(lambda steps: to_json(advisor.advise([steps])[0].to_dict()), short),
        "the next step of a long one": timed(next_step, long[LONG:]),
        "a whole long one": timed(lambda end: advisor.advise([long[:end]]), range(LONG, LONG + 100)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--stored", type=int, default=400, help="traces to learn from")
    parser.add_argument("--tools", type=int, nargs="+", default=[0, MAX_TOOLS], help="at least so many")
    arguments = parser.parse_args()
    with gzip.open(arguments.runs, "rt", encoding="utf-8") as lines:
        logs = [json.loads(line) for line in islice(lines, arguments.stored + 400)]
    with tempfile.TemporaryDirectory() as folder:
        encoder = Encoder(Path(folder), install_encoder(locate_encoder(), Path(folder)))
        for count in arguments.tools:
            print(json.dumps(measure(encoder, logs, arguments.stored, count)), flush=True)


if __name__ == "__main__":
    main()
