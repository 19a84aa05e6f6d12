"""The recorded runs, and the reference tools that deal them out and score advice."""

import gzip
import json
import runpy
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kp_node.base.encoder import Encoder, install_encoder
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.intake.chat import trace_of
from kp_node.learning.features import Examples, examples_of
from kp_node.learning.toolset import Toolset
from kp_proto.advisor import Shape
from kp_proto.skill_md import parse_skill
from kp_proto.tools import Tool

Json = dict[str, Any]


def read_lines(path: Path) -> list[Json]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_lines(path: Path, rows: Iterable[Json]) -> Path:
    with path.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(row) + "\n" for row in rows)
    return path


@dataclass
class Split:
    reference: Path
    name: str
    folder: Path

    @classmethod
    def make(cls, reference: Path, name: str, seed: int, scratch: Path, orgs: int = 10) -> "Split":
        split = cls(reference, name, scratch / f"{name}-{seed}-{orgs}")
        tool = [sys.executable, str(reference / "tools/split.py"), str(split._runs), str(split.folder)]
        subprocess.run([*tool, f"--seed={seed}", f"--orgs={orgs}"], check=True, stdout=subprocess.DEVNULL)
        return split

    @property
    def skill(self) -> Path:
        return self.folder / "skill/SKILL.md"

    @property
    def questions(self) -> Path:
        return self.folder / "questions.jsonl"

    @property
    def logs(self) -> list[Path]:
        return sorted(self.folder.glob("orgs/*.jsonl"))

    @cached_property
    def answers(self) -> list[Json]:
        return read_lines(self.folder / "answers.jsonl")

    @cached_property
    def encoder(self) -> Encoder:
        folder = self.folder / "encoder"
        return Encoder(folder, install_encoder(locate_encoder(), folder))

    @cached_property
    def shape(self) -> Shape:
        return Shape(parse_skill(self.skill.read_text(encoding="utf-8")).tool_names, self.encoder.id)

    @cached_property
    def toolset(self) -> Toolset:
        return Toolset(self.encoder, [Tool(name) for name in self.shape.tools])

    def training_runs(self) -> list[Json]:
        return [run for path in self.logs for run in read_lines(path)]

    def held_out_runs(self) -> list[Json]:
        dealt = {run["id"] for run in self.training_runs()}
        with gzip.open(self._runs, "rt", encoding="utf-8") as lines:
            return [run for run in map(json.loads, lines) if run["id"] not in dealt]

    def examples(self, runs: Iterable[Json]) -> Examples:
        """The product's features, with each run as one privacy unit."""
        return examples_of(([trace_of(run)] for run in runs), self.toolset)

    def aggregated_skill(self, quality_threshold: float | None) -> Path:
        """The same skill, set to share patterns. None leaves the threshold at its default."""
        text = self.skill.read_text(encoding="utf-8").replace("level: federated", "level: aggregated")
        threshold = "" if quality_threshold is None else f"\n  quality_threshold: {quality_threshold}"
        path = self.folder / "aggregated/SKILL.md"
        path.parent.mkdir()
        path.write_text(text.replace("visibility: org", f"visibility: network{threshold}"), encoding="utf-8")
        return path

    def score(self, advice: list[Json], org: int = 0) -> Json:
        score = runpy.run_path(str(self.reference / "tools/score.py"))["score"]
        return dict(score(self.answers, advice, org))

    @property
    def _runs(self) -> Path:
        return self.reference / f"data/runs/{self.name}.jsonl.gz"
