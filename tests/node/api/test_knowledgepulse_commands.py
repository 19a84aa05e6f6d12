"""The bodies that KnowledgePulse's own command line sends."""

import pytest

from tests.builders import skill_text, sop

pytestmark = pytest.mark.slow


def test_import_saves_a_procedure_once_and_keeps_it_on_the_node(shared_node):
    imported = {key: value for key, value in sop().items() if key != "id"} | {
        "metadata": {"version": "1.0.0", "created": "2026-03-01T12:00:00Z", "tags": [], "quality_score": 0},
        "source": {"type": "document_import", "expert_id": "", "credentials": []},
    }
    client = shared_node.client()
    first, again = (client.post("/v1/sop", json=imported).raise_for_status().json()["data"] for _ in "12")
    assert (first["id"], first["privacy_level"]) == (again["id"], "private")
    assert first["unit"]["decision_tree"] == imported["decision_tree"]
    assert client.post("/v1/sop", json=sop("whole")).json()["data"]["id"] == "kp:sop:whole"
    assert client.post("/v1/sop", json=imported | {"decision_tree": []}).status_code == 400


def test_a_bundle_is_refused_and_not_half_stored(shared_node):
    client, skill = shared_node.client("bundler"), {"skill_md_content": skill_text("bundle")}
    refusal = client.post("/v1/skills", json=skill | {"files": {"scripts/run.sh": "true"}})
    assert refusal.status_code == 400 and "SKILL.md" in refusal.json()["error"]
    assert client.get("/v1/skills?q=bundle").json()["total"] == 0
    assert client.post("/v1/skills", json=skill | {"files": {}}).status_code == 201
