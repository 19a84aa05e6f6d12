"""A skill that an agent posts waits for the operator."""

import pytest

from kp_proto.limits import MAX_PENDING_SKILLS
from tests.builders import chat_log, skill_text
from tests.programs import node, node_json

pytestmark = pytest.mark.slow


def post(client, *arguments, **settings):
    return client.post("/v1/skills", json={"skill_md_content": skill_text(*arguments, **settings)})


def level_of(client, skill, log_id):
    return client.post(f"/v1/knowledge?skill={skill}", json=chat_log(log_id)).json()["data"]["privacy_level"]


def test_a_posted_skill_changes_nothing_until_it_is_approved(running):
    alice, bob, path = running.client("alice"), running.client("bob"), running.home.path
    id_ = post(alice, "billing").json()["id"]
    post(alice, "support", "aggregated", "network")
    assert (level_of(alice, "billing", 1), level_of(alice, "support", 2)) == ("private", "federated")
    assert alice.get(f"/v1/skills/{id_}").json()["data"]["status"] == "pending"
    assert alice.get("/v1/skills/billing").status_code == bob.get(f"/v1/skills/{id_}").status_code == 404
    assert [skill["name"] for skill in bob.get("/v1/skills").json()["data"]] == ["support"]
    assert node_json(path, "status")["pending_skills"] == 2
    waiting = [(skill["privacy_level"], skill["replaces"]) for skill in node_json(path, "skills", "pending")]
    assert waiting == [("federated", False), ("aggregated", True)]

    node(path, "skills", "approve", "billing")
    node(path, "skills", "reject", "support")
    assert (level_of(alice, "billing", 3), level_of(alice, "support", 4)) == ("federated", "federated")
    assert bob.get(f"/v1/skills/{id_}").json()["data"]["knowledge_capture"] is True
    assert bob.get("/v1/skills?q=BILL&min_quality=0.7").json()["total"] == 1
    assert "No skill is waiting" in node(path, "skills", "pending").stdout


def test_the_operator_approves_the_text_that_they_read(shared_node):
    client, path = shared_node.client("swapper"), shared_node.home.path
    client.post("/v1/skills", json={"skill_md_content": skill_text("swap", "private") + "\x1b[2Jhidden"})
    assert "\\x1b[2Jhidden" in node(path, "skills", "pending", "swap").stdout
    [read] = node_json(path, "skills", "pending", "swap")
    post(client, "swap", "aggregated", "network")
    assert read["id"] in node(path, "skills", "approve", "swap", status=1).stderr
    assert node_json(path, "skills", "approve", read["id"])[0]["privacy_level"] == "private"


def test_one_agent_cannot_fill_the_inbox(shared_node):
    client = shared_node.client("eager")
    statuses = [post(client, f"skill-{number}").status_code for number in range(MAX_PENDING_SKILLS + 1)]
    assert statuses == [201] * MAX_PENDING_SKILLS + [409]
    assert post(client, "skill-0").status_code == post(shared_node.client("other"), "more").status_code == 201
