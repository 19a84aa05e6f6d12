"""What each release stored still opens, and every command says of it what the release said.

`record.py` wrote the archives with the released programs. Their keys are test keys.
"""

import json
import tarfile
from pathlib import Path

import pytest

from kp_node.api.auth import authenticate
from kp_node.home import Home
from tests.programs import coordinator_json, node, node_json, run

pytestmark = pytest.mark.slow

ARCHIVES = sorted(Path(__file__).parent.glob("format-*/*.tar.xz"))
# These depend on when the command is run, or are sentences for people.
PASSING = {"verified_at", "next_release", "next_releases", "home", "answer", "notes", "notices"}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.parent.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    for path in tmp_path.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return tmp_path


@pytest.fixture
def printed(stored):
    return json.loads((stored / "printed.json").read_text())


def as_far_as(old, new):
    """`new` without the fields that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {
            key: old[key] if key in PASSING else as_far_as(old[key], new.get(key, "MISSING")) for key in old
        }
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def assert_holds_every_unit(home, printed):
    units = [json.loads(line) for line in node(home, "export").stdout.splitlines()]
    for unit in printed["units"]:
        # An export now gives the level that holds for a unit, where the release gave the unit's own.
        del unit["metadata"]["privacy_level"], unit["metadata"]["visibility"]
    assert len(units) > 160 and as_far_as(printed["units"], units) == printed["units"]


def test_a_node_opens_whole(stored, printed):
    answers = printed["kp-node"]
    journal = answers.pop("audit journal")
    # A review id is now the whole hash, of which the release printed the start.
    queue = [item | {"id": item["id"][:16]} for item in node_json(stored / "acme", "review")]
    assert queue == answers.pop("review")
    for command, old in answers.items():
        if command.startswith("search"):  # units that are almost equally close may change places
            new = node_json(stored / "acme", *command.split(), "--limit", "200")
            found = {unit["id"]: unit for unit in new["data"]}
            assert new["total"] == old["total"] > 0, command
            assert as_far_as(old["data"], [found[unit["id"]] for unit in old["data"]]) == old["data"], command
        else:
            assert as_far_as(old, node_json(stored / "acme", *command.split())) == old, command
    assert as_far_as(journal, node_json(stored / "acme", "audit", "journal")[: len(journal)]) == journal
    assert_holds_every_unit(stored / "acme", printed)
    assert authenticate(Home(stored / "acme"), f"Bearer {printed['api key']}").agent == "kp:agent:helpdesk"


def test_its_shared_model_still_advises(stored):
    questions = [{"messages": [{"role": "user", "content": "refund my order"}]}]
    (stored / "questions.jsonl").write_text("\n".join(map(json.dumps, questions)))
    asked = node(
        stored / "acme", "advise", stored / "questions.jsonl", "--skill", "support", "--model", "shared"
    )
    first = json.loads(asked.stdout)["tools"][0]
    assert first["name"] == "lookup" and first["probability"] > 0.6


def test_a_coordinator_and_its_backup_open_whole(stored, printed):
    run("kp-coordinator", stored / "restored", "restore", stored / "coordinator-backup.tar")
    for command, old in printed["kp-coordinator"].items():
        assert as_far_as(old, coordinator_json(stored / "coordinator", *command.split())) == old, command
    for command in ("members", "pool"):
        old = printed["kp-coordinator"][command]
        assert as_far_as(old, coordinator_json(stored / "restored", command)) == old, command


def test_a_nodes_backup_restores_whole(stored, printed):
    node(stored / "restored", "restore", stored / "node-backup.tar")
    assert_holds_every_unit(stored / "restored", printed)
    ledger = printed["kp-node"]["audit log"]
    assert node_json(stored / "restored", "audit", "verify")["ok"]
    assert as_far_as(ledger, node_json(stored / "restored", "audit", "log")[: len(ledger)]) == ledger


def test_an_audit_export_verifies(stored, printed):
    result = node_json(stored / "nowhere", "audit", "verify", stored / "audit-export.jsonl")
    assert result["ok"] and result["entries"] == len(printed["kp-node"]["audit log"])
