"""The sample documents, each against what its script put into it."""

import json
from functools import cache
from pathlib import Path

import pytest

from kp_node.sop import ListItem, extract_by_rules, missing_text, parse_document, to_sop
from kp_proto.screening import screen_value
from kp_proto.units import parse_unit

FOLDER = Path(__file__).with_name("documents")
FILES = sorted(path.name for path in FOLDER.iterdir() if path.suffix != ".json")
COPIES = [name for name in FILES if name.endswith((".pdf", ".libreoffice.docx"))]
NEVER_PRINTED = ("by post", "Skip the directors.")


@cache
def read(name):
    parsed = parse_document(FOLDER / name)
    expected = json.loads((FOLDER / f"{name.split('.')[0]}.json").read_text("utf-8"))
    return parsed, extract_by_rules(parsed), expected


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_steps_keep_their_numbers_depths_and_words(name):
    parsed, result, expected = read(name)
    items = [block for block in parsed.blocks if isinstance(block, ListItem) and block.label != "•"]
    assert [[item.label, item.text, item.depth] for item in items] == expected["steps"]
    openings = [node.instruction.split("\n")[0] for node in result.decision_tree]
    assert [text for _, text, _ in expected["steps"] if text not in openings] == []
    assert set(expected.get("nodes", [])) <= {node.step for node in result.decision_tree}


@pytest.mark.parametrize("name", FILES)
def test_conditions_and_time_limits(name):
    _, result, expected = read(name)
    found = [
        [condition, branch.action, branch.sla_min]
        for node in result.decision_tree
        for condition, branch in (node.conditions or {}).items()
    ]
    assert found == expected["conditions"]


@pytest.mark.parametrize("name", FILES)
def test_everything_reaches_a_valid_sop_or_its_warnings(name):
    parsed, result, expected = read(name)
    written = to_sop(result, "kp:sop:sample").to_json()
    parse_unit(json.loads(written))
    screen_value(json.loads(written))
    assert missing_text(parsed, result.decision_tree) == []
    assert [cell for row in expected["rows"] for cell in row if cell not in written] == []
    for text in expected["left_out"]:
        assert text not in written
        in_file = name.endswith(".docx") or text not in NEVER_PRINTED
        assert any(text in warning for warning in result.warnings) == in_file


@pytest.mark.parametrize("name", COPIES)
def test_every_format_of_a_document_gives_the_same_tree(name):
    original, copy = read(f"{name.split('.')[0]}.docx")[1], read(name)[1]
    assert copy.name == original.name
    assert [node.model_dump() for node in copy.decision_tree] == [
        node.model_dump() for node in original.decision_tree
    ]
