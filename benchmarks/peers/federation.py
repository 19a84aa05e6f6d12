"""A real coordinator on loopback, and real homes that join it."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from benchmarks.peers.options import Options
from benchmarks.splits import Json, Split
from kp_coordinator.base.home import initialise
from kp_coordinator.membership.enrolment import invite
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.boundary.enrolment import join
from kp_node.boundary.sync import sync_once
from kp_node.demo.processes import Processes, free_ports
from kp_node.home import Home, create_home
from kp_node.ingest.loading import ingest
from kp_node.skills.skill_files import install_files
from kp_node.store import peers

_IDLE_SECONDS = 4
_PATIENCE_SECONDS = 300


def new_home(path: Path, *skills: Path) -> Home:
    home = create_home(path, locate_encoder())
    _, errors = install_files(home.db, home.config.privacy, skills)
    if errors:
        raise RuntimeError(errors[0])
    return home


def load(home: Home, skill: str, log: Path) -> None:
    counts = ingest(home, [log], skill, lambda _: None)
    if counts.rejected or counts.duplicates:
        raise RuntimeError(f"not every run in {log} was stored: {counts}")


def pin_each_other(homes: list[Home]) -> None:
    for home in homes:
        with home.db.transaction():
            for peer in homes:
                if peer is not home:
                    peers.pin(home.db, peer.path.name, peer.keys.fingerprint, home.keys.fingerprint)


def kp_node(*arguments: object) -> Any:
    """Run a command as a user does, and return its JSON."""
    command = [str(Path(sys.executable).with_name("kp-node")), *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed: {done.stderr}")
    return json.loads(done.stdout)


def trained_federation(options: Options, name: str) -> tuple[Split, list[Home]]:
    """The homes after `kp-node demo`: real daemons, one cycle, and tool matches accepted unedited."""
    folder = options.work / f"{name}-{options.members}-{options.seed}-{options.epsilon:g}"
    split, report = options.split(name, folder), folder / "demo.json"
    if not report.exists():
        shutil.rmtree(folder, ignore_errors=True)
        keep = ("--keep", folder / "homes")
        found = kp_node("demo", "--from", split.write().folder, "--epsilon", options.epsilon, *keep)
        report.write_text(json.dumps(found))
    return split, [Home(folder / "homes" / log.stem) for log in split.logs]


def wait_until(ready: Callable[[], object], what: str, seconds: float = _PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(0.25)


def peak_megabytes(pid: int) -> float:
    """The most memory that a running process has had resident, by Linux's own count."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) * 1024 / 1e6


def daemon_of(home: Home) -> psutil.Process:
    return next(child for child in psutil.Process().children() if str(home.path) in child.cmdline())


class Federation:
    def __init__(self, folder: Path, processes: Processes, homes: list[Home], model: Path | None) -> None:
        self._processes, self._homes = processes, homes
        with free_ports(2) as (rpc, fleet):
            self._coordinator = initialise(
                folder, {"host": "127.0.0.1", "rpc_port": rpc, "fleet_port": fleet}
            )
        if model:
            processes.coordinator(folder, "models", "add", str(model))
        processes.start_daemon("kp_coordinator", folder)
        wait_until(lambda: self._online() is not None, "the coordinator")
        for home in homes:
            sync_once(home, join(home, invite(self._coordinator, home.path.name, hours=1)[0]))
        pin_each_other(homes)

    def start_daemons(self) -> None:
        for home in self._homes:
            self._processes.start_daemon("kp_node", home.path, "--port", "0", "--grpc-port", "0")

    def prepare(self, home: Home) -> float:
        """The seconds until a daemon that has just started has made its features and gone idle."""
        wait_until(lambda: len(self._online() or ()) == len(self._homes), "the nodes")
        started, daemon = time.perf_counter(), daemon_of(home)
        wait_until(lambda: daemon.cpu_percent(_IDLE_SECONDS) < 3, "the features", 3600)
        return time.perf_counter() - started - _IDLE_SECONDS

    def train(self, rounds: int | None = None) -> Json:
        """One cycle, as the coordinator timed it. It counts only if every node answered every round."""
        wait_until(lambda: len(self._online() or ()) == len(self._homes), "the nodes")
        options = ("--rounds", str(rounds)) if rounds else ()
        [report] = self._processes.coordinator(self._coordinator.path, "train", *options)
        if report["void_rounds"] or len(report["members"]) < len(self._homes):
            raise RuntimeError(f"the cycle was not whole: {report}")
        return {key: report[key] for key in ("rounds", "seconds_per_round", "offer_seconds")}

    def peaks(self, homes: Iterable[Home]) -> Mapping[str, float]:
        """The peak memory of each home's daemon, in MB."""
        return {home.path.name: peak_megabytes(daemon_of(home).pid) for home in homes}

    def _online(self) -> list[str] | None:
        self._processes.verify_alive()
        return self._coordinator.online()


@contextmanager
def federation_of(homes: list[Home], model: Path | None = None) -> Iterator[Federation]:
    """The coordinator's home goes beside the nodes'. Its processes end with the block, or with this one."""
    with Processes() as processes:
        yield Federation(homes[0].path.with_name("coordinator"), processes, homes, model)
