import base64
import hashlib
import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from kp_node.audit import entries
from kp_node.boundary import ledger
from kp_node.store import models
from tests.builders import TOOLS, chat_log, install, kp_trace, skill_text, store, write_lines
from tests.programs import node, node_json, run, wait_until

pytestmark = pytest.mark.slow

MARKER = "zq7marker"
POLLS = (
    "activate-node",
    "send-node-heartbeat",
    "pull-messages",
    "Sync",
    "FetchModel",
    "FetchDefinition",
    "Mirror",
    "Cosign",
    "Testify",
)


def marked_records(number):
    """A marker in every text field, id and tool name, and one real call, so that there is a signal."""
    tag = f"{MARKER}{number}"
    log = chat_log(tag, tag, [tag, "lookup"], tag, conversation_id=f"{tag}-conversation")
    log["messages"][1]["content"] = tag
    log["messages"][1]["tool_calls"][0]["function"]["arguments"] = json.dumps({tag: tag})
    trace = kp_trace(
        tag, skill=None, task={"objective": tag}, outcome={"result_summary": tag, "confidence": 1}
    )
    trace["metadata"] |= {"agent_id": f"kp:agent:{tag}", "framework": tag, "task_domain": tag}
    trace["steps"][0]["content"] = tag
    trace["steps"][1] |= {
        "tool": {"name": tag, "mcp_server": tag},
        "input": {tag: tag},
        "output_summary": tag,
    }
    return [log, trace]


def content_hashes(cluster):
    sent = [request["body"] for request in cluster.received() if not request["call"].endswith(POLLS)]
    return Counter(hashlib.sha256(body).hexdigest() for body in sent)


def ledger_hashes(cluster):
    return Counter(entry["sha256"] for home in cluster.homes.values() for entry in entries.read_all(home.db))


def test_no_marker_leaves_and_everything_that_does_is_listed(cluster, tmp_path):
    for name in "abc":
        home = cluster.enrol(name)
        for start, level in enumerate(("federated", "private", "aggregated")):
            skill = "support" if level == "federated" else f"{MARKER}-{level}"
            install(home, skill, level, "network", tools=[*TOOLS, MARKER])
            records = [record for number in range(start, 60, 3) for record in marked_records(number)]
            node(home.path, "ingest", write_lines(tmp_path / "logs.jsonl", records), "--skill", skill)
    bystander = cluster.enrol("bystander")
    cluster.start("a", "b", "c", "bystander")
    cluster.add_model(skill_text())

    [report] = cluster.coordinator("train", "--rounds", 5)

    assert (report["members"], list(report["refused"]), report["void_rounds"]) == (
        list("abc"),
        ["bystander"],
        0,
    )
    wait_until(
        lambda: all(models.shared_versions(home.db) == {"support": 1} for home in cluster.homes.values())
    )
    received = b"".join(request["body"] + repr(request).encode() for request in cluster.received())
    for spelling in (MARKER.encode(), MARKER.encode().hex().encode(), base64.b64encode(MARKER.encode())):
        assert spelling not in received
    assert content_hashes(cluster) == ledger_hashes(cluster)
    # A node's log carries its journal, which names skills.
    assert not any(re.search(f"{MARKER}(?!-private|-aggregated)", cluster.log(name)) for name in "abc")
    assert MARKER not in cluster.log("coordinator") + cluster.log("bystander")

    home = cluster.homes["a"]
    listed = node_json(home.path, "audit", "log")
    assert [entry["kind"] for entry in listed] == ["enrolment", "cycle_key", *["gradient"] * 5]
    assert listed[-1]["charge"]["units"] == 20  # the other twenty call no tool of the model's
    assert MARKER not in json.dumps(listed)
    assert 3.999 < node_json(home.path, "status")["epsilon_spent"]["support"] <= 4
    assert node_json(home.path, "audit", "show", 2)["content"]["fingerprint"] == home.keys.fingerprint
    assert "masked_values" in node(home.path, "audit", "show", 3).stdout
    questions = write_lines(tmp_path / "questions.jsonl", [{"messages": []}])
    advice = json.loads(node(bystander.path, "advise", questions, "--skill", "support").stdout)
    assert {tool["name"] for tool in advice["tools"]} == set(TOOLS)


def test_a_killed_node_costs_one_round_has_paid_and_comes_back(cluster):
    for name in "abcd":
        home = cluster.enrol(name)
        install(home)
        store(home, *(chat_log(number) for number in range(20)), skill="support")
    cluster.start(*"abcd")
    cluster.add_model(skill_text())
    victim = cluster.homes["d"]

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(cluster.coordinator, "train", "--rounds", 30)
        wait_until(lambda: ledger.size(victim.db) > 5)
        cluster.kill("d")
        cluster.start("d")
        [report] = training.result()

    assert (report["rounds"], report["dropped"]) == (30, [])
    assert report["void_rounds"] <= 1  # none if it died between rounds
    assert content_hashes(cluster).keys() <= ledger_hashes(cluster).keys()
    assert [entry["kind"] for entry in entries.read_all(victim.db)].count("cycle_key") == 2
    paid = sum(entry["charge"]["rho"] for entry in entries.read_all(victim.db) if "charge" in entry)
    assert victim.db.execute("SELECT DISTINCT spent FROM privacy_units").fetchall() == [(paid,)]

    wait_until(lambda: models.shared_versions(victim.db) == {"support": 1})
    [report] = cluster.coordinator("train", "--rounds", 2)
    assert (report["members"], report["void_rounds"]) == (list("abcd"), 0)


def test_a_node_outlasts_a_coordinator_restart_and_is_refused_once_revoked(cluster):
    cluster.enrol("a")
    cluster.start("a")
    assert "already running" in node(cluster.homes["a"].path, "run", status=1).stderr
    cluster.kill("coordinator")
    cluster.start_coordinator()
    cluster.wait_online("a")

    run("kp-coordinator", cluster.folder / "coordinator", "revoke", "a")
    wait_until(lambda: "is it revoked?" in cluster.log("a") and "sync: refused" in cluster.log("a"))
    assert cluster.coordinator("status")["online"] == []
    cluster.daemons["a"].terminate()
    assert cluster.daemons["a"].wait(30) == 0
    assert "Traceback" not in cluster.log("a")


def test_an_invitation_admits_one_node(cluster, new_home):
    token = cluster.coordinator("invite", "acme")["token"]
    first = new_home()
    assert "cut short" in node(first.path, "join", token[:-9], status=1).stderr
    node(first.path, "join", "-", input=token + "\n")
    node(first.path, "join", token)
    assert "refused" in node(new_home().path, "join", token, status=1).stderr
    assert [member["fingerprint"] for member in cluster.coordinator("members")] == [first.keys.fingerprint]
