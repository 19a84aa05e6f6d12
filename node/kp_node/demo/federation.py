"""The demo's story: set up, enrol, train and compare, with the steps that an operator would take."""

import json
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kp_node.audit import entries
from kp_node.base.policy import Ceiling
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.boundary.enrolment import join
from kp_node.boundary.sync import sync_once
from kp_node.demo.exam import examine, read_exam
from kp_node.demo.generated import generate
from kp_node.demo.processes import DemoError, Processes, free_ports
from kp_node.demo.scenario import Scenario, read_split
from kp_node.home import ENCODER, Home, create_home
from kp_node.ingest.loading import ingest
from kp_node.search import Query, search
from kp_node.sharing.catching_up import connected
from kp_node.sharing.publishing import publish
from kp_node.skills import matching
from kp_node.skills.mapping import tools_of
from kp_node.skills.readiness import readiness_of
from kp_node.skills.skill_files import install_files
from kp_node.store import models, peers, pool, skills, units
from kp_proto.errors import ValidationError
from kp_proto.limits import MIN_COHORT
from kp_runtime.tool_files import read_tools_file

_PATIENCE_SECONDS = 180

Progress = Callable[[str], None]


def run_demo(
    split: Path | None, epsilon: float | None, keep: Path | None, encoder: str, progress: Progress
) -> dict[str, Any]:
    wanted = Ceiling.parse({"epsilon": epsilon})
    if keep and keep.exists() and any(keep.iterdir()):
        raise ValidationError(f"{keep} is not empty: give --keep a new folder")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="kp-demo-") as scratch:
        folder = keep or Path(scratch)
        scenario = read_split(split) if split else generate(folder / "samples")
        with Processes() as processes:
            demo = _Demo(scenario, folder, processes, progress)
            demo.set_up(wanted, locate_encoder(encoder))
            demo.enrol()
            cycle = demo.train()
            shared = demo.share_patterns()
        return demo.compare() | cycle | shared


@dataclass
class _Demo:
    scenario: Scenario
    folder: Path
    processes: Processes
    progress: Progress

    def set_up(self, wanted: Ceiling, encoder: Path) -> None:
        names = self.scenario.organisations
        self.progress(f"Loading {self.scenario.traces} traces into {len(names)} nodes")
        self.homes: dict[str, Home] = {}
        for name in names:
            self.homes[name] = create_home(self.folder / name, encoder)
            encoder = self.folder / name / ENCODER  # quicker to copy than to make again
        self.skills: dict[str, Path] = {}
        for name, home in self.homes.items():
            for workload in self.scenario.workloads:
                own = read_tools_file(workload.own_tools[name]) if name in workload.own_tools else None
                installed, errors = install_files(home.db, home.config.privacy, [workload.skill], own)
                if errors:
                    raise ValidationError(errors[0])
                [skill] = installed
                skills.change(home.db, home.config.privacy, skill, wanted)
                ingest(home, [workload.logs[name]], skill, lambda rejection: self.progress(str(rejection)))
                self.skills[skill] = workload.skill

    def enrol(self) -> None:
        self.progress("Starting the coordinator")
        with free_ports(2) as (rpc, fleet):
            ports = ("--rpc-port", str(rpc), "--fleet-port", str(fleet))
            self._coordinator("init", "--host", "127.0.0.1", *ports, "--encoder", self._first.encoder_id)
        skill, path = next(iter(self.skills.items()))
        federated = self._first.skills().policy(skill).sends_gradients
        if federated:
            self._coordinator("models", "add", str(path))
        self.processes.start_daemon("kp_coordinator", self.folder / "coordinator")
        self._wait_for("the coordinator to start", lambda: self._coordinator("status")["running"])
        self.progress("Enrolling the nodes, which compare the roster's fingerprint and pin each other")
        joined = [join(home, self._coordinator("invite", name)["token"]) for name, home in self.homes.items()]
        for home, membership in zip(self.homes.values(), joined, strict=True):
            sync_once(home, membership)
        roster = peers.roster(self._first.db, self._first.keys.fingerprint)
        for name, home in self.homes.items():
            if roster:
                peers.pin_roster(home.db, roster, home.keys.fingerprint)
            if federated and name in self.scenario.workloads[0].own_tools:
                self._accept_matches(name, skill)
            for line in readiness_of(home, skill).lines(skill):
                self.progress(f"  {name}: {line}")
            self.processes.start_daemon("kp_node", home.path, "--port", "0", "--grpc-port", "0")
        self._wait_for("the nodes", lambda: len(self._coordinator("status")["online"]) == len(self.homes))

    def _accept_matches(self, name: str, skill: str) -> None:
        home = self.homes[name]
        accepted, defined = matching.accept(home, skill), tools_of(home.db, skill)
        examples = [pair for pair in defined.mapping.items() if pair[0] != pair[1]][:1]
        self.progress(
            f"  {name} maps {len(defined.mapping)} of its {len(defined.own)} tools to the model's, "
            f"{len(accepted)} by accepting a proposal"
            + "".join(f", such as {own} → {shared}" for own, shared in examples)
        )

    def train(self) -> dict[str, Any]:
        skill = next(iter(self.skills))
        policy, untrained = self._first.skills().policy(skill), {"rounds": 0, "seconds_per_round": None}
        if not policy.sends_gradients:
            self.progress(f"{skill} is not federated, so no model is trained")
            return untrained
        if sum(tools_of(home.db, skill).problem is None for home in self.homes.values()) < MIN_COHORT:
            self.progress(f"A cycle needs {MIN_COHORT} nodes that accept it, so no model is trained")
            return untrained
        self.progress(f"Training {skill} together at ε = {policy.epsilon:g}, δ = {policy.delta:g}")
        [cycle] = self.processes.coordinator(
            self.folder / "coordinator", "train", skill, progress=lambda line: self.progress(f"  {line}")
        )
        self._wait_for(
            "the model to reach every node",
            lambda: all(skill in models.shared_versions(home.db) for home in self.homes.values()),
        )
        return {key: cycle[key] for key in ("rounds", "seconds_per_round")}

    def share_patterns(self) -> dict[str, Any]:
        """Every node releases. The last one then searches its mirror for what the first one's agents do."""
        skill = next((name for name in self.skills if self._first.skills().policy(name).sends_patterns), None)
        if skill is None:
            return {"found_in_pool": None}
        self.progress(f"Releasing the tool patterns of {skill} to the pool")
        (giver, first), *others = self.homes.items()
        publish(first)
        given = [json.loads(entry.json) for entry in pool.entries(first.db)]
        for _, home in others:
            publish(home)
        for home in self.homes.values():
            with connected(home):
                pass
        if not given or not others:
            return {"found_in_pool": None}
        (finder, last), words = others[-1], given[0]["trigger_conditions"]["required_tools"][-1]
        hits = search(last, None, Query(words, "words", types=["ToolCallPattern"])).entries
        theirs = {unit["id"] for unit in given}
        names = [json.loads(hit.json)["name"] for hit in hits if hit.id in theirs]
        return {"found_in_pool": {"from": giver, "by": finder, "search": words, "patterns": names}}

    def compare(self) -> dict[str, Any]:
        self.progress("Asking every node for advice, alone and together")
        skill = next(iter(self.skills))
        folders = {name: folder.resolve() for name, folder in self.scenario.asked.items()}
        exams = {folder: read_exam(folder) for folder in set(folders.values())}
        policies = {name: self._first.skills().policy(name) for name in self.skills}
        return {
            "traces": self.scenario.traces,
            "skill": skill,
            "questions": len(next(iter(exams.values()))),
            "skills": [
                {"name": name, "privacy_level": policy.privacy_level, "can_leave": policy.describe()}
                for name, policy in policies.items()
            ],
            "organisations": [
                {
                    "name": name,
                    "traces": sum(row["units"] for row in units.count_by_level(home.db)),
                    **examine(home, skill, exams[folders[name]]),
                    "epsilon_spent": max(entries.epsilon_spent(home.db).values(), default=0.0),
                    "left": _what_left(home),
                }
                for name, home in self.homes.items()
            ],
        }

    @property
    def _first(self) -> Home:
        return next(iter(self.homes.values()))

    def _coordinator(self, *arguments: str) -> Any:
        return self.processes.coordinator(self.folder / "coordinator", *arguments)

    def _wait_for(self, what: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not ready():
            self.processes.verify_alive()
            if time.monotonic() > deadline:
                raise DemoError(f"gave up waiting for {what}: run with --keep DIR and read each daemon.log")
            time.sleep(0.1)


def _what_left(home: Home) -> dict[str, Any]:
    listed = list(entries.read_all(home.db))
    return {
        "messages": dict(Counter(entry["kind"] for entry in listed)),
        "bytes": sum(entry["size"] for entry in listed),
    }
