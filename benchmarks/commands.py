"""Time the node's commands and API calls on a home that benchmarks/store.py filled.

python -m benchmarks.commands HOME
"""

import json
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx

from benchmarks.datasets.source import call, result, said
from benchmarks.splits import write_lines
from kp_node.base import ports
from kp_node.home import Home
from kp_node.store import api_keys

CALLS = 21


def chat_log(id_):
    messages = [
        said("user", "Please book a table for two"),
        call("call_1", "book", {}),
        result("call_1", "Booked"),
    ]
    return {"id": id_, "success": True, "messages": messages}


def command_of(home, *arguments):
    return [Path(sys.executable).with_name("kp-node"), "--home", home.path, *arguments]


def time_commands(home, skill, scratch):
    id_ = secrets.token_hex(8)
    log = write_lines(scratch / "log.jsonl", [chat_log(id_)])
    advise = f"advise {log} --skill {skill}"
    for label, command in (
        *((line, line) for line in ("--help", "status", "doctor", "skills list", "peers", "keys list")),
        *((line, line) for line in ("preview", "review", "pool", "sop list", "audit log", "audit verify")),
        ("ingest, one log", f"ingest {log} --skill {skill}"),
        ("audit unit", f"audit unit {id_}"),
        ("search", "search reserve"),
        ("advise, training first", advise),
        ("advise", advise),
        ("skills set", f"skills set {skill} --delta 9e-7"),
        ("forget", f"forget {id_}"),
        ("export", "export"),
        ("backup", f"backup {scratch / 'backup.tar'}"),
    ):
        start = time.perf_counter()
        subprocess.run(command_of(home, *command.split()), stdout=subprocess.DEVNULL, check=True)
        yield label, time.perf_counter() - start


def time_calls(home, skill):
    headers = {"authorization": f"Bearer {api_keys.create(home.db, 'benchmark', skill)}"}
    start = time.perf_counter()
    with subprocess.Popen(command_of(home, "run", "--port", "0", "--grpc-port", "0")) as daemon:
        try:
            while not (listening := ports.read(home.path)):
                assert daemon.poll() is None
                time.sleep(0.01)
            url = listening["url"]
            with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
                client.get("/health")
                yield "run, until ready", time.perf_counter() - start
                id_ = client.post("/v1/knowledge", json=chat_log(secrets.token_hex(8))).json()["id"]
                for method, path, body in (
                    ("POST", "/v1/knowledge", lambda: chat_log(secrets.token_hex(8))),
                    ("GET", f"/v1/knowledge/{id_}", lambda: None),
                    ("GET", "/v1/knowledge", lambda: None),
                    ("GET", "/v1/knowledge?q=reserve+a+table", lambda: None),
                    ("GET", "/v1/few-shot?q=party+venue", lambda: None),
                    ("POST", "/v1/outcomes", lambda: {"trace_id": id_, "success": False}),
                    ("GET", "/v1/skills", lambda: None),
                    ("GET", "/v1/export/benchmark", lambda: None),
                    ("POST", "/v1/advise", lambda: {"messages": chat_log(0)["messages"]}),
                ):
                    answers = (
                        client.request(method, path, json=body()).raise_for_status() for _ in range(CALLS)
                    )
                    yield (
                        f"{method} {path.replace(id_, 'ID')}",
                        median(a.elapsed.total_seconds() for a in answers),
                    )
        finally:
            daemon.terminate()


if __name__ == "__main__":
    home = Home(Path(sys.argv[1]))
    [skill] = home.skills().installed
    with tempfile.TemporaryDirectory() as scratch:
        for label, seconds in (*time_commands(home, skill, Path(scratch)), *time_calls(home, skill)):
            print(json.dumps({label: round(seconds, 4)}))
