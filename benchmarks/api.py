"""Time a real daemon over loopback: its start, single POSTs, and advice alone and while traces arrive.

RUNS is a gzipped JSON Lines file of chat logs. Prints JSON; CPU times are the daemon's, and need Linux.
"""

import argparse
import asyncio
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count, cycle, islice
from pathlib import Path

from kp_node.base import ports
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.home import create_home
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.store import api_keys, skills

SKILL = "---\nname: bench\ndescription: x\nkp:\n  knowledge_capture: true\n  privacy_level: federated\n---\n"
NUMBERS = count()


class Connection:
    """Bare HTTP/1.1, so that the client takes little of the machine."""

    async def open(self, port, key):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
        self.headers = f"Host: localhost\r\nAuthorization: Bearer {key}\r\n"
        return self

    async def post(self, path, body, more=""):
        head = f"POST {path} HTTP/1.1\r\n{self.headers}{more}Content-Length: {len(body)}\r\n\r\n"
        self.writer.write(head.encode() + body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        answer = await self.reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
        assert head[9:12] in (b"200", b"201"), answer


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def send_units(connection, units, amount, per_second=None):
    started = time.perf_counter()
    for sent, unit in enumerate(islice(units, amount), 1):
        id_ = f"{next(NUMBERS)}"
        body = unit.replace(b"kp:trace:ID", f"kp:trace:{id_}".encode())
        await connection.post("/v1/knowledge?skill=bench", body, f"Idempotency-Key: {id_}\r\n")
        if per_second:
            await asyncio.sleep(started + sent / per_second - time.perf_counter())


async def ask(connection, questions, amount):
    times = []
    for question in islice(questions, amount):
        started = time.perf_counter()
        await connection.post("/v1/advise", question)
        times.append(1000 * (time.perf_counter() - started))
        await asyncio.sleep(0.002)
    return {
        "p50_ms": round(statistics.median(times), 2),
        "p95_ms": round(statistics.quantiles(times, n=20)[-1], 2),
    }


async def measure(port, key, pid, logs, amount):
    traces = (
        unit_of(log).model_copy(update={"id": "kp:trace:ID", "x_conversation_id": None}) for log in logs
    )
    bodies = [
        trace.to_json().replace('"visibility":"private"', '"visibility":"org"', 1).encode()
        for trace in traces
    ]
    cuts = (log["messages"][: len(log["messages"]) // 2 + 1] for log in logs)
    units = cycle(bodies)
    questions = cycle([json.dumps({"skill": "bench", "messages": cut}).encode() for cut in cuts])
    connections = [await Connection().open(port, key) for _ in range(16)]
    result = {"mean_unit_bytes": round(statistics.mean(map(len, bodies)))}
    for width in (1, 16):
        started, used = time.perf_counter(), cpu_seconds(pid)
        await asyncio.gather(*(send_units(each, units, amount // width) for each in connections[:width]))
        result[f"post_on_{width}_connections"] = {
            "per_second": round(amount / (time.perf_counter() - started)),
            "per_cpu_second": round(amount / (cpu_seconds(pid) - used)),
        }
    started = time.perf_counter()
    await connections[0].post("/v1/advise", next(questions))
    result["first_advice_seconds"] = round(time.perf_counter() - started, 1)
    result["advice"] = await ask(connections[0], questions, amount // 2)
    for rate in (100, 600):
        arriving = asyncio.create_task(send_units(connections[1], units, 100 * amount, rate))
        connection = await Connection().open(port, key)
        result[f"advice_with_{rate}_posts_a_second"] = await ask(connection, questions, amount // 2)
        arriving.cancel()
        connections[1] = connection
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--stored", type=int, default=100_000, help="traces to store beforehand")
    parser.add_argument("--requests", type=int, default=3200)
    arguments = parser.parse_args()
    with gzip.open(arguments.runs, "rt", encoding="utf-8") as lines:
        logs = [json.loads(line) for line in islice(lines, 2000)]
    with tempfile.TemporaryDirectory() as folder:
        home = create_home(Path(folder), locate_encoder())
        skills.install(home.db, home.config.privacy, [SKILL])
        stored = (unit_of(log | {"id": f"old-{n}"}) for n, log in zip(range(arguments.stored), cycle(logs)))
        while batch := list(islice(stored, 1000)):
            arrivals.add(home, batch, "bench")
        command = [Path(sys.executable).with_name("kp-node"), "--home", folder, "run"]
        started = time.perf_counter()
        daemon = subprocess.Popen([*command, "--port", "0", "--grpc-port", "0"])
        try:
            while not (listening := ports.read(home.path)):
                assert daemon.poll() is None
                time.sleep(0.01)
            result = {"start_seconds": round(time.perf_counter() - started, 2)}
            time.sleep(1)
            used = cpu_seconds(daemon.pid)
            time.sleep(5)
            result["idle_cpu_percent"] = round((cpu_seconds(daemon.pid) - used) / 5 * 100, 1)
            key = api_keys.create(home.db, "bench")
            result |= asyncio.run(measure(listening["port"], key, daemon.pid, logs, arguments.requests))
            peak = Path(f"/proc/{daemon.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            print(json.dumps(result | {"peak_mb": int(peak) // 1024}, indent=2))
        finally:
            daemon.terminate()
            daemon.wait()


if __name__ == "__main__":
    main()
