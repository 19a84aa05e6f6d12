"""WorkBench: office tasks, as its authors ran them with five language models.

A run counts as a success here when its calls that change something are those of the task's answer. That is
close to the authors' metric, which compares the state of their databases, but is not the same.
"""

import ast
import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.datasets.source import Json, Source, call, result, said

_CHANGES = re.compile(
    r"\w+\.(add|create|delete|forward|reply|send|update)_(customer|email|event|plot|task)\.func\("
)


def runs(checkout: Path) -> Iterator[Json]:
    """The runs that came to an answer. One that raised an error left no record of its steps."""
    csv.field_size_limit(2**24)
    for path in sorted(checkout.glob("data/results/*/*.csv")):
        domain, model = path.parent.name, path.stem.rsplit("_", 2)[0]
        tasks = _rows(checkout / f"data/processed/queries_and_answers/{domain}_queries_and_answers.csv")
        numbers = {task["query"]: number for number, task in enumerate(tasks)}
        templates = list(dict.fromkeys(task["base_template"] for task in tasks))
        for row in _rows(path):
            if row["query"] not in numbers or not row["full_response"].startswith("{"):
                continue
            number = numbers[row["query"]]
            yield {
                "id": f"workbench/{model}/{domain}/{number}",
                "task": f"{domain}/{number}",
                "kind": f"{domain}/template_{templates.index(tasks[number]['base_template'])}",
                "success": not row["error"]
                and _changes(row["function_calls"]) == _changes(tasks[number]["answer"]),
                "messages": list(_messages(row["full_response"])),
            }


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _changes(calls: str) -> list[str]:
    return sorted(
        text.lower().replace("\n", r"\n") for text in ast.literal_eval(calls) if _CHANGES.match(text)
    )


def _messages(text: str) -> Iterator[Json]:
    """A response is the repr of a dictionary of Python objects. It is parsed, and never run."""
    parsed: Any = ast.parse(text, mode="eval").body
    response = {key.value: value for key, value in zip(parsed.keys, parsed.values, strict=True)}
    yield said("user", _value(response["input"]))
    for number, step in enumerate(response["intermediate_steps"].elts, 1):
        made, outcome = step.elts
        action = {keyword.arg: _value(keyword.value) for keyword in made.keywords}
        yield call(f"call_{number}", action["tool"], action["tool_input"], action["log"])
        yield result(f"call_{number}", _value(outcome))
    answer = _value(response["output"])
    yield said("assistant", answer if isinstance(answer, str) else json.dumps(answer))


class _AsLiterals(ast.NodeTransformer):
    """An array or a timestamp becomes the text that was written for it, and `nan` becomes None."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return ast.Constant(ast.unparse(node))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(None)


def _value(node: ast.expr) -> Any:
    return ast.literal_eval(_AsLiterals().visit(node))


SOURCE = Source(
    "https://github.com/olly-styles/WorkBench",
    "42f1b6dc18986f47701ca83de2d63dd4f95c59a0",
    "WorkBench, by Styles and others (2024), under the MIT licence.",
    "LICENSE",
    ("data/results/", "data/processed/queries_and_answers/"),
    runs,
)
