"""What a demo runs on: skills, each organisation's logs, and held-out questions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kp_proto.errors import NotFoundError


@dataclass(frozen=True)
class Workload:
    skill: Path
    logs: dict[str, Path]
    """Each organisation's file of traces."""


@dataclass(frozen=True)
class Scenario:
    traces: Literal["generated", "recorded"]
    workloads: list[Workload]
    """The questions are about the first."""
    questions: Path
    answers: Path

    @property
    def organisations(self) -> list[str]:
        return list(self.workloads[0].logs)


def read_split(folder: Path) -> Scenario:
    skill, questions, answers = (
        folder / "skill/SKILL.md",
        folder / "questions.jsonl",
        folder / "answers.jsonl",
    )
    for path in (skill, questions, answers):
        if not path.is_file():
            raise NotFoundError(f"{folder} is not a split: it has no {path.relative_to(folder)}")
    logs = {path.stem: path for path in sorted(folder.glob("orgs/*.jsonl"))}
    if not logs:
        raise NotFoundError(f"{folder} is not a split: it has no orgs/*.jsonl")
    return Scenario("recorded", [Workload(skill, logs)], questions, answers)
