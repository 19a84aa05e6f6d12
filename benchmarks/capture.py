"""What capturing costs an agent: python benchmarks/capture.py. The node is down, so every run is spooled."""

import logging
import os
import socket
import statistics
import tempfile
import time

from kp_node.client import Client, tool

RUNS, CALLS = 1000, 10
RESULTS = {
    "a small object": {"order": 7, "status": "delivered", "items": ["lamp", "bulb"]},
    "5 MB of text": "x" * 5_000_000,
    "a million rows": [{"id": 1, "name": "lamp"}] * 1_000_000,
}


def microseconds(client: Client, result: object, runs: int, calls: int) -> float:
    lookup = tool(lambda order: result, name="lookup")
    agent = client.capture("support")(lambda question: len([lookup(order) for order in range(calls)]))
    times = []
    for _ in range(runs):
        started = time.thread_time()
        agent("Where is my order?")
        times.append(time.thread_time() - started)
    client.flush(60)
    return statistics.median(times) * 1e6


def main() -> None:
    logging.disable()
    with tempfile.TemporaryDirectory() as spool, socket.socket() as reserved:
        os.environ["KP_SPOOL_DIR"] = spool
        reserved.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{reserved.getsockname()[1]}", "kp_00")
        empty = microseconds(client, None, RUNS, 0)
        print(f"a run: {empty:.0f} µs of the agent's thread")
        for (name, result), runs in zip(RESULTS.items(), (RUNS, 20, 20), strict=True):
            cost = (microseconds(client, result, runs, CALLS) - empty) / CALLS
            print(f"a call that returns {name}: {cost:.0f} µs")


if __name__ == "__main__":
    main()
