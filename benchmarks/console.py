"""Time each page of the console, from a real daemon over loopback.

    python benchmarks/console.py HOME

HOME is a home that benchmarks/ledger.py made. Prints JSON lines; CPU times are the daemon's, and need Linux.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from kp_node.base import ports
from kp_node.boundary import ledger
from kp_node.home import Home
from kp_node.store import console_sessions, membership

REPEATS, START_SECONDS, READING_SECONDS = 9, 120, 3


def pages(home: Home) -> list[str]:
    size = ledger.size(home.db)
    kept = home.db.value("SELECT min(number) + 1 FROM ledger_bytes")
    cycle, day = home.db.execute("SELECT cycle, date(time) FROM ledger WHERE number = ?", (kept,)).fetchall()[
        0
    ]
    trace = home.db.value("SELECT id FROM units ORDER BY seq LIMIT 1")
    return [
        *("", "/ledger", "/ledger?skill=claims", "/ledger?kind=patterns", f"/ledger?until={day}"),
        *(f"/ledger?before={size // 3}", f"/ledger?cycle={cycle}", f"/ledger/entry?number={kept}"),
        *("/ledger/verification", "/ledger/conversation?id=support-7"),
        *("/skills", "/skills/skill?name=support", "/skills/change?name=support&privacy_level=private"),
        *("/budget", "/accuracy", "/traces", "/traces?q=look+into+order", f"/traces/unit?id={trace}"),
        *("/review", "/pool", "/peers"),
    ]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def time_page(client: httpx.Client, page: str, pid: int) -> None:
    walls, cpus = [], [cpu_seconds(pid)]
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        client.get(f"/console{page}").raise_for_status()
        walls.append(time.perf_counter() - start)
        cpus.append(cpu_seconds(pid))
    seconds = {
        "first_ms": walls[0],
        "first_cpu_ms": cpus[1] - cpus[0],
        "median_ms": statistics.median(walls[1:]),
        "cpu_ms": (cpus[-1] - cpus[1]) / REPEATS,
    }
    print(json.dumps({name: round(1000 * value) for name, value in seconds.items()} | {"page": page or "/"}))


@contextmanager
def without_coordinator(home: Home) -> Iterator[None]:
    """The home's coordinator is made up, so the daemon must not dial it."""
    joined = membership.read(home.db)
    home.db.execute("DELETE FROM membership")
    try:
        yield
    finally:
        if joined:
            membership.save(home.db, joined)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    home = Home(parser.parse_args().home)
    ports.withdraw(home.path)
    command = [Path(sys.executable).with_name("kp-node"), "--home", home.path, "run"]
    with without_coordinator(home), subprocess.Popen([*command, "--port", "0", "--grpc-port", "0"]) as daemon:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (listening := ports.read(home.path)):
                if daemon.poll() is not None or time.monotonic() > deadline:
                    sys.exit("the daemon did not start")
                time.sleep(0.1)
            with httpx.Client(base_url=listening["url"], timeout=60, trust_env=False) as client:
                code = console_sessions.new_code(home.db)
                client.get("/console/sign-in", params={"code": code})
                time.sleep(READING_SECONDS)  # a person reads the page before pressing its button
                client.post("/console/sign-in", data={"code": code})
                for page in pages(home):
                    time_page(client, page, daemon.pid)
        finally:
            daemon.terminate()


if __name__ == "__main__":
    main()
