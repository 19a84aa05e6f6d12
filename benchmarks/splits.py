"""Deal a set of recorded runs out to organisations, in the form that `kp-node demo --from` reads.

    python -m benchmarks.splits star|workbench|services OUT

A fifth of the tasks are held out. Every other run goes to the organisation that does its kind of task. Where
the set has tool definitions, the model uses the first wording and the organisations take the others in turn.
"""

import argparse
import gzip
import json
import random
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks import datasets
from kp_node.base.encoder import Encoder, install_encoder
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.intake.chat import trace_of
from kp_node.learning.features import Examples, examples_of
from kp_node.learning.toolset import Toolset
from kp_proto.advisor import Shape
from kp_proto.tools import Tool, dump_tools, read_tools

Json = dict[str, Any]

Wording = Mapping[str, Tool]
"""A definition for each name that the recorded runs call a tool by."""

_FEWEST_CALLS = 30  # In a set with no definitions, a name that is called less often is taken as made up.


def read_lines(path: Path) -> list[Json]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_lines(path: Path, rows: Iterable[Json]) -> Path:
    return _write(path, "".join(json.dumps(row) + "\n" for row in rows))


def names_called(message: Json) -> list[str]:
    return [call["function"]["name"] for call in message.get("tool_calls") or ()]


def reworded(run: Json, wording: Wording) -> Json:
    """The run as an organisation with this wording would have logged it. Arguments keep their names."""

    def renamed(call: Json) -> Json:
        tool = wording.get(call["function"]["name"])
        return call | {"function": call["function"] | {"name": tool.name}} if tool else call

    messages = [
        message | {"tool_calls": list(map(renamed, message["tool_calls"]))}
        if message.get("tool_calls")
        else message
        for message in run["messages"]
    ]
    return {"id": run["id"], "success": run["success"], "messages": messages}


@dataclass
class Split:
    data: Path
    name: str
    folder: Path
    seed: int = 0
    orgs: int = 10

    def write(self) -> "Split":
        self._write_skill(self.skill, "federated", "visibility: org")
        if self.has_definitions:
            _write(self.skill.with_name("tools.json"), dump_tools(self.model.values()))
        self._write_exam(self.folder, self.model)
        for org, log in enumerate(self.logs):
            wording = self.wording_of(org)
            own = (run for run in self.training if self.owner[run["kind"]] == org)
            write_lines(log, (reworded(run, wording) for run in own))
            if not self.has_definitions:
                continue
            _write(self.folder / f"tools/{log.stem}.json", dump_tools(wording.values()))
            if org < len(self.wordings):
                self._write_exam(self.asked(org), wording)
            else:
                self.asked(org).with_name(log.stem).symlink_to(self.asked(org).name)
        return self

    @property
    def skill(self) -> Path:
        return self.folder / "skill/SKILL.md"

    @property
    def logs(self) -> list[Path]:
        return [self.folder / f"orgs/org-{org:02}.jsonl" for org in range(self.orgs)]

    def asked(self, org: int) -> Path:
        """The folder with the questions in an organisation's own names."""
        return (
            self.folder / f"asked/org-{org % len(self.wordings):02}" if self.has_definitions else self.folder
        )

    @property
    def has_definitions(self) -> bool:
        return datasets.tools_file(self.data, self.name, datasets.WORDINGS[0]).exists()

    @cached_property
    def model(self) -> Wording:
        if self.has_definitions:
            return self._read_wording(datasets.WORDINGS[0])
        calls = Counter(name for run in self._runs for each in run["messages"] for name in names_called(each))
        return {name: Tool(name) for name in sorted(calls) if calls[name] >= _FEWEST_CALLS}

    @cached_property
    def wordings(self) -> list[Wording]:
        """The organisations'."""
        return list(map(self._read_wording, datasets.WORDINGS[1:])) if self.has_definitions else [self.model]

    def wording_of(self, org: int) -> Wording:
        return self.wordings[org % len(self.wordings)]

    @cached_property
    def owner(self) -> dict[str, int]:
        """The organisation that does each kind of task."""
        return {kind: place % self.orgs for place, kind in enumerate(self._shuffled("kind"))}

    @cached_property
    def training(self) -> list[Json]:
        return [run for run in self._runs if run["task"] not in self._held_out_tasks]

    @cached_property
    def held_out(self) -> list[Json]:
        return [run for run in self._runs if run["task"] in self._held_out_tasks]

    @cached_property
    def encoder(self) -> Encoder:
        folder = self.folder / "encoder"
        return Encoder(folder, install_encoder(locate_encoder(), folder))

    @cached_property
    def shape(self) -> Shape:
        return Shape(tuple(tool.name for tool in self.model.values()), self.encoder.id)

    def examples(self, runs: Iterable[Json]) -> Examples:
        """The product's features, in the model's names, with each run as one conversation."""
        toolset = Toolset(self.encoder, list(self.model.values()))
        return examples_of(([trace_of(reworded(run, self.model))] for run in runs), toolset)

    def aggregated_skill(self, quality_threshold: float | None) -> Path:
        """The same skill, set to share patterns. None leaves the threshold at its default."""
        threshold = () if quality_threshold is None else (f"quality_threshold: {quality_threshold}",)
        path = self.folder / "aggregated/SKILL.md"
        return self._write_skill(path, "aggregated", "visibility: network", *threshold)

    @cached_property
    def _runs(self) -> list[Json]:
        """In an order that depends on the seed alone, so that any slice of them is a fair sample."""
        runs = sorted(read_lines(datasets.runs_file(self.data, self.name)), key=lambda run: run["id"])
        random.Random(self.seed).shuffle(runs)
        return runs

    @cached_property
    def _held_out_tasks(self) -> set[str]:
        # Runs of one task resemble each other, so they stay on one side.
        return set(self._shuffled("task")[::5])

    def _shuffled(self, field: str) -> list[str]:
        values = sorted({run[field] for run in self._runs})
        random.Random(f"{field} {self.seed}").shuffle(values)
        return values

    def _read_wording(self, number: int) -> Wording:
        defined = json.loads(datasets.tools_file(self.data, self.name, number).read_bytes())
        return dict(zip(defined, read_tools(list(defined.values())), strict=True))

    def _write_skill(self, path: Path, level: str, *more: str) -> Path:
        names = json.dumps([tool.name for tool in self.model.values()])
        settings = "".join(
            f"  {line}\n" for line in ("knowledge_capture: true", f"privacy_level: {level}", *more)
        )
        head = f"name: {self.name}\ndescription: The {self.name} benchmark\nallowed-tools: {names}\n"
        return _write(path, f"---\n{head}kp:\n{settings}---\n")

    def _write_exam(self, folder: Path, wording: Wording) -> None:
        """A question before each call, and the successful runs as they stood before their last reply."""
        declared, exam, finished = {tool.name for tool in wording.values()}, [], []
        for run in self.held_out:
            messages = reworded(run, wording)["messages"]
            about = {"org": self.owner[run["kind"]], "success": run["success"]}
            for place, message in enumerate(messages):
                if tools := sorted(declared.intersection(names_called(message))):
                    exam.append(({"messages": messages[:place]}, {"tools": tools} | about))
            if run["success"] and len(messages) > 2 and messages[-2]["role"] == "tool":
                finished.append({"messages": messages[:-1]})
        write_lines(folder / "questions.jsonl", (question for question, _ in exam))
        write_lines(folder / "answers.jsonl", (answer for _, answer in exam))
        write_lines(folder / "finished.jsonl", finished)


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=datasets.FOLDER, help="holds runs/ and tools/")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--orgs", type=int, default=10)
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists already: name a new folder")
    datasets.build_missing(args.data, [args.name])
    Split(args.data, args.name, args.out, args.seed, args.orgs).write()


if __name__ == "__main__":
    main()
