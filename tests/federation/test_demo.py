import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.builders import chat_log, skill_text, write_lines
from tests.programs import command_of, node, node_json, wait_until

pytestmark = pytest.mark.slow


def processes_naming(folder):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] * (str(folder).encode() in path.read_bytes())
        except OSError:
            continue
    return found


def test_every_organisation_gains(tmp_path):
    result = node_json(tmp_path / "unused", "demo", "--epsilon", 3, "--keep", tmp_path / "kept")
    assert result["traces"] == "generated"
    assert [skill["privacy_level"] for skill in result["skills"]] == ["federated", "aggregated", "private"]
    assert len(result["organisations"]) == 3
    for organisation in result["organisations"]:
        assert organisation["together"] > organisation["alone"] + 25
        assert 2.99 < organisation["epsilon_spent"] <= 3
        assert organisation["left"]["messages"]["gradient"] == result["rounds"]
        shortlist = organisation["shortlist"]
        assert shortlist["coverage"] > 95 and shortlist["tokens_saved"] > 50
    names = [
        {tool["name"] for tool in json.loads(node(home, "tools", "show", "customer-support").stdout)}
        for home in sorted(tmp_path.glob("kept/org-*"))
    ]
    assert len(set.union(*names)) == sum(map(len, names)) == 42
    for own, organisation in zip(names, result["organisations"], strict=True):
        assert set(organisation["shortlist"]["example"]["tools"]) <= own
    assert sorted(path.name for path in (tmp_path / "kept").iterdir()) == [
        "coordinator",
        "org-00",
        "org-01",
        "org-02",
        "samples",
    ]
    assert "check_stock → reserve_items → book_courier" in result["found_in_pool"]["patterns"]
    assert not processes_naming(tmp_path)
    assert not (tmp_path / "unused").exists()


def test_a_private_split_sends_nothing_but_enrolments(tmp_path):
    for folder in ("skill", "orgs"):
        (tmp_path / folder).mkdir()
    assert "not a split" in node(tmp_path, "demo", "--from", tmp_path, status=1).stderr
    (tmp_path / "skill/SKILL.md").write_text(skill_text(level="private"))
    write_lines(tmp_path / "orgs/org-00.jsonl", [chat_log(number) for number in range(10)])
    write_lines(tmp_path / "questions.jsonl", [chat_log("q", tools=())])
    write_lines(tmp_path / "answers.jsonl", [{"tools": ["lookup"], "success": True}])
    [organisation] = node_json(tmp_path, "demo", "--from", tmp_path)["organisations"]
    assert (organisation["alone"], organisation["together"]) == (100, None)
    assert organisation["left"]["messages"] == {"enrolment": 1}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_demo_leaves_no_process(tmp_path, monkeypatch, number):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen(command_of("kp-node", tmp_path, "demo"), stderr=subprocess.PIPE, text=True) as demo:
        next(line for line in demo.stderr if "offering" in line)
        assert len(processes_naming(tmp_path)) >= 5
        demo.send_signal(number)
        assert "Traceback" not in demo.stderr.read()
    if number == signal.SIGINT:
        assert not processes_naming(tmp_path)
        assert not list(tmp_path.glob("kp-demo-*"))
    wait_until(lambda: not processes_naming(tmp_path))
