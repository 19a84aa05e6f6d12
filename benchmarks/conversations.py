"""Count the conversations that recorded runs become, whole and as a gateway would have logged them.

    python benchmarks/conversations.py LOGS.jsonl.gz... [--runs 300]

A gateway's rows have ids of their own, name no conversation, and are loaded in a shuffled order.
"""

import argparse
import gzip
import json
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import kp_runtime.telemetry  # noqa: F401
from kp_node.boundary import budget
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.home import create_home
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.store import skills
from kp_node.store.conversations import Joiner, Links
from kp_proto.units import ReasoningTrace

Log = dict[str, Any]

BATCH = 200
SKILL = (
    "---\nname: work\ndescription: Runs\nkp:\n  knowledge_capture: true\n  privacy_level: federated\n---\n"
)


def whole(run: Log) -> Iterator[Log]:
    yield {"id": run["id"], "messages": run["messages"]}


def rows(run: Log) -> Iterator[Log]:
    for at, message in enumerate(run["messages"]):
        if message["role"] == "assistant" and at:
            yield {"id": f"{run['id']}#{at}", "messages": run["messages"][: at + 1]}


def exchanges(run: Log) -> Iterator[Log]:
    for row in rows(run):
        *history, reply = row["messages"]
        yield {
            "id": row["id"],
            "request": {"messages": history},
            "response": {"choices": [{"message": reply}]},
        }


def measure(logs: list[Log], folder: Path) -> dict[str, float]:
    home = create_home(folder, locate_encoder())
    skills.install(home.db, home.config.privacy, [SKILL])
    joining = 0.0

    def timed(function: Any) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            nonlocal joining
            start = time.process_time()
            result = function(*arguments, **keywords)
            joining += time.process_time() - start
            return result

        return call

    run_of = {}
    start = time.process_time()
    with patch.object(Joiner, "assign", timed(Joiner.assign)), patch.object(Links, "of", timed(Links.of)):
        for at in range(0, len(logs), BATCH):
            traces = [unit_of(log) for log in logs[at : at + BATCH]]
            arrivals.add(home, traces, "work")
            for log, trace in zip(logs[at : at + BATCH], traces, strict=True):
                if isinstance(trace, ReasoningTrace) and any(step.tool for step in trace.steps):
                    run_of[trace.id] = log["id"].partition("#")[0]
    seconds = time.process_time() - start
    runs_in = defaultdict(set)
    for unit_id, privacy_unit in home.db.execute("SELECT id, privacy_unit FROM units"):
        if unit_id in run_of:
            runs_in[privacy_unit].add(run_of[unit_id])
    usable = budget.eligible(home.db, budget.Channel.GRADIENT, "work", 1).units
    return {
        "records": len(logs),
        "runs_with_calls": len(set(run_of.values())),
        "budgets_with_calls": len(runs_in),
        "of_which_usable": len(runs_in.keys() & usable.keys()),
        "joining_share_of_cpu": round(joining / seconds, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=300, help="how many runs of each file become rows")
    parser.add_argument("--shapes", nargs="+", default=["whole", "rows", "exchanges"])
    options = parser.parse_args()
    for file in options.files:
        for shape in (whole, rows, exchanges):
            if shape.__name__ not in options.shapes:
                continue
            with gzip.open(file) as lines:
                runs = map(json.loads, islice(lines, None if shape is whole else options.runs))
                logs = [log for run in runs for log in shape(run)]
            random.Random(0).shuffle(logs)
            with tempfile.TemporaryDirectory() as folder:
                figures = measure(logs, Path(folder))
            print(json.dumps({"file": file.name, "shape": shape.__name__} | figures), flush=True)


if __name__ == "__main__":
    main()
