"""Advice through a real daemon over loopback, as each kind of caller asks for it, beside MiniLM search.

The node is a member of the services federation, with its own tool names and both models. It is then given
made-up tools, up to the limit. The search runs in this process on one thread, over definitions that were
embedded beforehand. Times are as the caller sees them; a busy machine disturbs the CPU times less.
"""

import json
import os
import random
import shutil
import socket
import statistics
import time
from functools import partial
from itertools import takewhile
from pathlib import Path

import psutil

from benchmarks.peers import search
from benchmarks.peers.federation import daemon_of, trained_federation, wait_until
from benchmarks.peers.options import Options, in_scratch
from benchmarks.splits import Json, reworded
from kp_node.advice.advisors import advisor_for
from kp_node.base import ports
from kp_node.client import Client, conversation
from kp_node.client.adapter import Adapter, Request
from kp_node.demo.processes import Processes
from kp_node.home import Home
from kp_node.store import api_keys
from kp_node.store import tools as stored_tools
from kp_proto.limits import MAX_TOOLS
from kp_proto.tools import Tool, words_in

_SKILL = "services"
_LONG = 600  # messages
_SEARCHED_TURNS = 3


class Bare:
    """HTTP/1.1 with next to no client."""

    def __init__(self, port, key):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.answers = self.socket.makefile("rb")
        self.head = f"POST /v1/advise HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"

    def post(self, body):
        self.socket.sendall(f"{self.head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        status, *headers = takewhile(bytes.strip, self.answers)
        assert status.split()[1] == b"200", status
        self.answers.read(next(int(line[15:]) for line in headers if line.startswith(b"content-length:")))


def timed(pid, ask, questions):
    process = psutil.Process(pid)
    ask(questions[0])
    times, daemon, caller = [], sum(process.cpu_times()[:2]), time.process_time()
    for question in questions[1:]:
        started = time.perf_counter()
        ask(question)
        times.append(1000 * (time.perf_counter() - started))
    return {
        "p50_ms": round(statistics.median(times), 2),
        "p95_ms": round(statistics.quantiles(times, n=20)[-1], 2),
        "daemon_cpu_ms": round(1000 * (sum(process.cpu_times()[:2]) - daemon) / len(times), 2),
        "caller_cpu_ms": round(1000 * (time.process_time() - caller) / len(times), 2),
    }


def before_replies(messages, start=0):
    places = (place for place in range(start, len(messages)) if messages[place]["role"] == "assistant")
    return [(messages[:place], messages[place]) for place in places]


def measure(options: Options) -> Json:
    return in_scratch(partial(_measure, options))


def _measure(options: Options, scratch: Path) -> Json:
    split, homes = trained_federation(options, _SKILL)
    for home in homes:
        home.db.close()
    home = Home(shutil.copytree(homes[0].path, scratch / "node"))
    coordinator = shutil.copytree(homes[0].path.with_name("coordinator"), scratch / "coordinator")
    wording, key, sizes = split.wording_of(0), api_keys.create(home.db, "bench"), []
    logs = [reworded(run, wording)["messages"] for run in split.held_out[: options.conversations]]
    for count in (len(wording), MAX_TOOLS):
        tools = _padded(list(wording.values()), count)
        with home.db.transaction():
            stored_tools.save_own(home.db, _SKILL, tools)
        advisor_for(home, _SKILL, "both")  # trains and stores the local model
        with Processes() as processes:
            # The node dials the port that its coordinator had, so the coordinator takes it first.
            processes.start_daemon("kp_coordinator", coordinator)
            _wait(processes, lambda: processes.coordinator(coordinator, "status")["running"])
            processes.start_daemon("kp_node", home.path, "--port", "0", "--grpc-port", "0")
            _wait(processes, lambda: ports.read(home.path))
            daemon = daemon_of(home)
            wait_until(lambda daemon=daemon: daemon.cpu_percent(1) < 3, "the daemon to go idle")
            sizes.append(_time_callers(options, daemon.pid, ports.read(home.path), key, logs, tools))
    return {"long_messages": _LONG, "sizes": sizes}


def _wait(processes: Processes, ready) -> None:
    wait_until(lambda: processes.verify_alive() or ready(), "a daemon to start")


def _padded(tools: list[Tool], count: int) -> list[Tool]:
    """The tools, and more that are made of their words."""
    words = sorted({word for tool in tools for word in words_in(tool.description) if word.isalpha()})
    pick = partial(random.Random(0).choices, words)
    made_up = (Tool("_".join([*pick(k=3), str(n)]), " ".join(pick(k=12))) for n in range(count - len(tools)))
    return [*tools, *made_up]


def _time_callers(options, pid, listening, key, logs, tools):
    client = Client(listening["url"], key, timeout=60)
    adapter = Adapter(_SKILL, client=client, timeout=60, capture=False)
    described = {tool.name: tool.description for tool in tools}
    short = [turns[len(turns) // 2][0] for turns in map(before_replies, logs)]
    long = before_replies([message for log in logs for message in log][: _LONG + 400], _LONG)
    minilm = search.MiniLM(options.cache)
    index = minilm.embed(list(map(search.brief_text_of, tools)))

    def over_http(histories):
        bodies = [json.dumps({"skill": _SKILL, "messages": history}).encode() for history in histories]
        bare = Bare(listening["port"], key)  # The daemon would have closed an idle connection.
        with bare.socket, bare.answers:
            return timed(pid, bare.post, bodies)

    def through_adapter(turn):
        with conversation("adapter"), adapter.prepare(Request(turn[0], described)) as call:
            call.replied([turn[1]], None)

    def searched(history):
        return (index @ minilm.embed([search.query_of(history, _SEARCHED_TURNS)])[0]).argsort()

    search_times = timed(os.getpid(), searched, short)
    del search_times["daemon_cpu_ms"]
    return {
        "tools": len(tools),
        "minilm": search_times,
        "http": over_http(short),
        "client": timed(pid, lambda history: client.advise(_SKILL, history), short),
        "long_http_sent_whole": over_http(history for history, _ in long),
        "long_client_with_id": timed(
            pid, lambda turn: client.advise(_SKILL, turn[0], conversation_id="long"), long
        ),
        "long_adapter": timed(pid, through_adapter, long),
    }
