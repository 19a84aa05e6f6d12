"""Members with their own tool names, from a declined cycle to advice, through the real commands."""

import json

import pytest

from tests.builders import chat_log, skill_text, write_lines
from tests.programs import node, node_json, run, wait_until

DESCRIPTIONS = ("Find an order by its number", "Refund a payment to the card", "Track where a parcel is")
MODEL = ("find_order", "issue_refund", "track_parcel")
OWN = {
    "acme": ("mcp__shop__findOrder", "mcp__shop__issueRefund", "mcp__shop__trackParcel"),
    "globex": ("LookUpOrder", "RefundPayment", "LocateParcel"),
    "initech": ("zq7_order_search", "zq7_payment_refund", "zq7_parcel_tracking"),
}
REQUESTS = ("which items did I order", "I want my money back", "where is my delivery")


def write_definitions(path, names):
    tools = [{"name": name, "description": text} for name, text in zip(names, DESCRIPTIONS, strict=True)]
    path.write_text(json.dumps({"tools": tools}))
    return path


@pytest.mark.slow
def test_members_decline_until_they_have_mapped_and_then_learn_from_each_other(cluster, tmp_path):
    write_definitions(cluster.folder / "tools.json", MODEL)
    cluster.add_model(skill_text(tools=[]))
    homes = {name: cluster.enrol(name).path for name in OWN}
    for index, (name, home) in enumerate(homes.items()):
        own = write_definitions(tmp_path / f"{name}.json", OWN[name])
        said = node(home, "skills", "add", "--model", "support", "--tools", own).stderr
        assert ("would decline" in said) == (name != "acme")
        # Each member's agents do one of the three tasks.
        logs = [chat_log(f"{n}", f"{REQUESTS[index]} {n}", [OWN[name][index]]) for n in range(400)]
        node(home, "ingest", write_lines(tmp_path / f"{name}.jsonl", logs), "--skill", "support")
    cluster.start(*homes)

    refused = run("kp-coordinator", cluster.folder / "coordinator", "train", status=1).stderr
    assert "globex" in refused and "initech" in refused
    status = node_json(homes["globex"], "status")
    assert "only 0 of" in status["readiness"]["support"]["declines"] and not status["epsilon_spent"]
    assert "tools accept support" in node(homes["globex"], "doctor", status=1).stdout

    for name in ("globex", "initech"):
        accepted = node_json(homes[name], "tools", "accept", "support")
        assert [(match["local"], match["shared"]) for match in accepted] == [
            *zip(OWN[name], MODEL, strict=True)
        ]
    [report] = cluster.coordinator("train", "--rounds", 10)
    assert report["usable_data"] and report["members"] == list(OWN)

    questions = write_lines(tmp_path / "asked.jsonl", [chat_log("q", text, tools=()) for text in REQUESTS])
    wait_until(lambda: node_json(homes["initech"], "status")["shared_models"])
    advice = node(homes["initech"], "advise", questions, "--skill", "support").stdout.splitlines()
    assert tuple(json.loads(line)["tools"][0]["name"] for line in advice) == OWN["initech"]
    assert not any(b"zq7" in request["body"] for request in cluster.received())

    node(homes["acme"], "models", "fetch", "support", tmp_path / "fetched")
    assert tuple(tool["name"] for tool in json.loads((tmp_path / "fetched/tools.json").read_text())) == MODEL
