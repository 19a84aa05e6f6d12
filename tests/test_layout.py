"""The rules of ARCHITECTURE.md that import-linter cannot hold."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NODE = ROOT / "node" / "kp_node"

WRITES = re.compile(r"\b((INSERT|REPLACE)( OR \w+)? INTO|UPDATE( OR \w+)? \S+( AS \w+)?\s+SET|DELETE FROM)\b")
READS = re.compile(r"\b(SELECT|PRAGMA) ")
RAW_ACCESS = re.compile(r"\bdb\.(execute|value|rows|sql)\b")


def modules_that(pattern):
    found = {}
    for path in NODE.rglob("*.py"):
        if pattern.search(path.read_text()):
            found.setdefault(path.relative_to(NODE).parts[0], []).append(path.name)
    return found


@pytest.mark.parametrize(
    ("pattern", "allowed"),
    [
        (WRITES, {"store", "boundary"}),
        (READS, {"store", "boundary", "audit"}),
        (RAW_ACCESS, {"store", "boundary", "audit"}),
    ],
    ids=["writes", "reads", "raw access"],
)
def test_sql_stands_only_where_it_belongs(pattern, allowed):
    found = modules_that(pattern)
    assert "store" in found
    assert {folder: files for folder, files in found.items() if folder not in allowed} == {}


@pytest.mark.parametrize(
    "package", [NODE, ROOT / "coordinator" / "kp_coordinator"], ids=lambda path: path.name
)
def test_at_most_three_modules_are_loose(package):
    assert len(list(package.glob("*.py"))) <= 3


@pytest.mark.parametrize(("folder", "other"), [("tests", "benchmarks"), ("benchmarks", "tests")])
def test_tests_and_benchmarks_do_not_import_each_other(folder, other):
    def imports(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from (f"{getattr(node, 'module', None) or alias.name}." for alias in node.names)

    files = (path for path in (ROOT / folder).rglob("*.py") if "node_modules" not in path.parts)
    assert [path.name for path in files if any(name.startswith(f"{other}.") for name in imports(path))] == []
