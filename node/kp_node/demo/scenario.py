"""What a demo runs on: skills, each organisation's logs, and held-out questions."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kp_proto.errors import NotFoundError

QUESTIONS, ANSWERS = "questions.jsonl", "answers.jsonl"


@dataclass(frozen=True)
class Workload:
    skill: Path
    logs: dict[str, Path]
    """Each organisation's file of traces."""
    own_tools: dict[str, Path] = field(default_factory=dict)
    """The definitions of each organisation that has its own, in place of the skill's."""


@dataclass(frozen=True)
class Scenario:
    traces: Literal["generated", "recorded"]
    workloads: list[Workload]
    """The questions are about the first."""
    asked: dict[str, Path]
    """For each organisation, the folder with questions.jsonl and answers.jsonl in its own tool names."""

    @property
    def organisations(self) -> list[str]:
        return list(self.workloads[0].logs)


def read_split(folder: Path) -> Scenario:
    logs = {path.stem: path for path in sorted(folder.glob("orgs/*.jsonl"))}
    own_tools = {name: path for name in logs if (path := folder / "tools" / f"{name}.json").is_file()}
    asked = {name: folder / "asked" / name if name in own_tools else folder for name in logs}
    skill = folder / "skill/SKILL.md"
    for path in (skill, *(place / name for place in asked.values() for name in (QUESTIONS, ANSWERS))):
        if not path.is_file():
            raise NotFoundError(f"{folder} is not a split: it has no {path.relative_to(folder)}")
    if not logs:
        raise NotFoundError(f"{folder} is not a split: it has no orgs/*.jsonl")
    return Scenario("recorded", [Workload(skill, logs, own_tools)], asked)
