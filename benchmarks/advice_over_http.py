"""Time advice through a real daemon over loopback, as each kind of caller asks for it.

RUNS is a gzipped JSON Lines file of chat logs. Prints JSON: milliseconds as the caller sees them, and the CPU
time of the daemon (which needs Linux) and of the caller, which a busy machine disturbs less.
"""

import argparse
import gzip
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.api import SKILL, cpu_seconds
from kp_node.advice.advisors import advisor_for
from kp_node.base import ports
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.client import Client, conversation
from kp_node.client.adapter import Adapter, Request
from kp_node.home import create_home
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.store import api_keys, skills

LONG = 600


class Bare:
    """HTTP/1.1 with next to no client."""

    def __init__(self, port, key):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.answers = self.socket.makefile("rb")
        self.head = f"POST /v1/advise HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"

    def post(self, body):
        self.socket.sendall(f"{self.head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        status, *headers = iter(self.answers.readline, b"\r\n")
        assert status.split()[1] == b"200", status
        self.answers.read(next(int(line[15:]) for line in headers if line.startswith(b"content-length:")))


def timed(pid, ask, questions):
    ask(questions[0])
    times, daemon, caller = [], cpu_seconds(pid), time.process_time()
    for question in questions[1:]:
        started = time.perf_counter()
        ask(question)
        times.append(1000 * (time.perf_counter() - started))
    return {
        "p50_ms": round(statistics.median(times), 2),
        "p95_ms": round(statistics.quantiles(times, n=20)[-1], 2),
        "daemon_cpu_ms": round(1000 * (cpu_seconds(pid) - daemon) / len(times), 2),
        "caller_cpu_ms": round(1000 * (time.process_time() - caller) / len(times), 2),
    }


def before_replies(messages, start=0):
    places = (place for place in range(start, len(messages)) if messages[place]["role"] == "assistant")
    return [(messages[:place], messages[place]) for place in places]


def measure(pid, listening, key, logs, amount):
    client = Client(listening["url"], key, timeout=60)
    tools = {tool["name"]: "" for tool in client.advise("bench")["tools"]}
    bare, adapter = Bare(listening["port"], key), Adapter("bench", client=client, timeout=60, capture=False)
    short = [log["messages"][: len(log["messages"]) // 2 + 1] for log in logs[:amount]]
    long = before_replies([message for log in logs for message in log["messages"]][: LONG + 400], LONG)

    def bodies(histories):
        return [json.dumps({"skill": "bench", "messages": history}).encode() for history in histories]

    def through_adapter(turn):
        with conversation("adapter"), adapter.prepare(Request(turn[0], tools)) as call:
            call.replied([turn[1]], None)

    return {
        "tools": len(tools),
        "short, bare HTTP": timed(pid, bare.post, bodies(short)),
        "short, Client": timed(pid, lambda history: client.advise("bench", history), short),
        "long, bare HTTP, sent whole": timed(pid, bare.post, bodies(history for history, _ in long)),
        "long, Client with an id": timed(
            pid, lambda turn: client.advise("bench", turn[0], conversation_id="long"), long
        ),
        "long, adapter": timed(pid, through_adapter, long),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--stored", type=int, default=1000, help="traces to learn from")
    parser.add_argument("--requests", type=int, default=500)
    arguments = parser.parse_args()
    with gzip.open(arguments.runs, "rt", encoding="utf-8") as lines:
        logs = [json.loads(line) for line in islice(lines, arguments.stored + arguments.requests)]
    with tempfile.TemporaryDirectory() as folder:
        home = create_home(Path(folder), locate_encoder())
        skills.install(home.db, home.config.privacy, [SKILL])
        arrivals.add(home, list(map(unit_of, logs[: arguments.stored])), "bench")
        advisor_for(home, "bench", "both")  # trains and stores the local model
        command = [Path(sys.executable).with_name("kp-node"), "--home", folder, "run"]
        daemon = subprocess.Popen([*command, "--port", "0", "--grpc-port", "0"])
        try:
            while not (listening := ports.read(home.path)):
                assert daemon.poll() is None
                time.sleep(0.01)
            key, unseen = api_keys.create(home.db, "bench"), logs[arguments.stored :]
            print(json.dumps(measure(daemon.pid, listening, key, unseen, arguments.requests), indent=2))
        finally:
            daemon.terminate()
            daemon.wait()


if __name__ == "__main__":
    main()
