import json

import pytest

from tests.builders import chat_log, install, kp_trace, write_lines
from tests.programs import node, node_json

pytestmark = pytest.mark.slow


def test_a_second_init_keeps_the_keys_and_everything_is_private(tmp_path):
    first, second = node_json(tmp_path / "node", "init"), node_json(tmp_path / "node", "init")
    assert (first["created"], second["created"]) == (True, False)
    assert first["fingerprint"] == second["fingerprint"]
    assert not [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077]


def test_a_command_without_a_node_says_what_to_do(tmp_path):
    assert "kp-node init" in node(tmp_path, "status", status=1).stderr


def test_a_lost_database_is_not_made_again(home):
    (home.path / "node.db").unlink()
    assert "missing" in node(home.path, "init", status=1).stderr


def test_ingest_keeps_the_good_records_once_and_names_the_bad(home, tmp_path):
    changed = kp_trace(task={"objective": "Another"})
    bad = kp_trace("2", outcome={"result_summary": "", "confidence": 7})
    file = write_lines(tmp_path / "logs.jsonl", [chat_log("a"), bad, kp_trace(), changed])
    first = node(home.path, "ingest", file, "--json", status=1)
    assert json.loads(first.stdout) == {"stored": 2, "duplicates": 0, "rejected": 2}
    assert "logs.jsonl:2: outcome.confidence" in first.stderr
    assert "logs.jsonl:4: id" in first.stderr
    assert node_json(home.path, "ingest", file, status=1) == {"stored": 0, "duplicates": 2, "rejected": 2}


def test_export_round_trips(new_home, tmp_path):
    first, second = new_home(), new_home()
    for home in (first, second):
        install(home, domain="retail")
    file = write_lines(tmp_path / "logs.jsonl", [chat_log("a", "환불해 주세요"), kp_trace(level="private")])
    node(first.path, "ingest", file, "--skill", "support")
    exported = node(first.path, "export").stdout
    assert [json.loads(line)["metadata"]["privacy_level"] for line in exported.splitlines()] == [
        "federated",
        "private",
    ]
    file.write_text(exported)
    assert (
        node_json(first.path, "ingest", file)["duplicates"]
        == node_json(second.path, "ingest", file)["stored"]
        == 2
    )
    assert node(second.path, "export").stdout == exported


def test_a_private_skill_gives_local_advice_that_follows_new_traces(home, tmp_path):
    install(home, level="private")
    questions = write_lines(tmp_path / "questions.jsonl", [chat_log("q", "I demand a manager", tools=())] * 2)
    ask = ("advise", questions, "--skill", "support")
    assert "no traces" in node(home.path, *ask, status=1).stderr
    for request, tool in (("where is my order", "lookup"), ("I demand a manager", "escalate")):
        logs = [chat_log(f"{tool}{number}", request, [tool]) for number in range(20)]
        node(home.path, "ingest", write_lines(tmp_path / "logs.jsonl", logs), "--skill", "support")
        answers = map(json.loads, node(home.path, *ask).stdout.splitlines())
        assert [answer["tools"][0]["name"] for answer in answers] == [tool, tool]
    assert "no shared model" in node(home.path, *ask, "--model", "shared", status=1).stderr
    questions.write_text('{"messages": []}\n{"message": []}\n')
    assert "questions.jsonl:2: messages" in node(home.path, *ask, status=1).stderr
    assert node_json(home.path, "audit", "log") == []


def test_trust_takes_a_fingerprint_as_people_type_it(home):
    node(home.path, "trust", "acme", ":".join(["AB"] * 32))
    assert node_json(home.path, "peers") == [
        {"name": "acme", "fingerprint": "ab" * 32, "state": "pinned, not listed"}
    ]
    assert "already pinned" in node(home.path, "trust", "twin", "ab" * 32, status=1).stderr
    assert "own" in node(home.path, "trust", "me", home.keys.fingerprint, status=1).stderr
    assert "64" in node(home.path, "trust", "short", "abcd", status=1).stderr
    node(home.path, "untrust", "acme")
    assert node_json(home.path, "peers") == []
