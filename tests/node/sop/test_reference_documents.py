"""Small documents that were once misread, and public ones."""

import json

import pytest

from kp_node.sop import extract_by_rules, parse_document
from tests.reference import DATA, needs_data

pytestmark = [needs_data, pytest.mark.slow]


def read(name):
    return extract_by_rules(parse_document(DATA / name))


@pytest.mark.parametrize(
    "name",
    ["if-means-whether.md", "phase-table.docx", "bullets-become-headings.docx", "steps-in-grid-cells.pdf"],
)
def test_cases(name):
    expected = json.loads((DATA / "cases" / "expected.json").read_text())[name]
    nodes = read(f"cases/{name}").decision_tree
    conditions = {when: then for node in nodes for when, then in (node.conditions or {}).items()}
    found = {
        "conditions": {when: then.action for when, then in conditions.items()},
        "nodes": [node.step for node in nodes],
        "steps": sum(" › " in node.step for node in nodes),
        "note": expected["note"],
    }
    assert {key: found[key] for key in expected} == expected
    assert [when for when, then in conditions.items() if then.sla_min is not None] == []


def test_page_marks_cover_lines_and_links_are_no_steps():
    result = read("documents/irm17-ransomware.pdf")
    assert result.name == "IRM #17 RANSOMWARE"
    steps = " ".join(node.step for node in result.decision_tree)
    assert [mark for mark in ("TLP", "http", "@", "version") if mark in steps] == []
