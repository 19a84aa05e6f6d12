import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from kp_node.audit import entries
from kp_node.boundary import ledger
from kp_node.sharing.publishing import publish
from kp_node.store import pool
from tests.builders import TOOLS, chat_log, install, sop, store, write_lines
from tests.federation.test_cycles import MARKER, content_hashes, ledger_hashes, marked_records
from tests.pages import readable
from tests.programs import node, node_json, wait_until

pytestmark = pytest.mark.slow


def sharing(cluster, name, runs=0, **settings):
    home = cluster.enrol(name)
    install(home, level="aggregated", visibility="network", **settings)
    store(home, *(chat_log(f"{name}-{number}") for number in range(runs)), skill="support")
    return home


def test_patterns_merge_and_are_found_by_another_organisation_without_a_marker(cluster, tmp_path):
    first, second = sharing(cluster, "first", 40), sharing(cluster, "second", 30, quality_threshold=0)
    store(second, *(record for number in range(30) for record in marked_records(number)), skill="support")
    reader = cluster.enrol("reader")
    cluster.start("reader")

    assert node_json(first.path, "preview")[0]["candidates"][0]["units"] == 40
    for home in (first, second):
        assert node_json(home.path, "publish")["delivered"] == [2]
    wait_until(lambda: pool.size(reader.db) == 2)

    merged = next(unit for unit in node_json(reader.path, "pool") if unit["name"] == "lookup → refund")
    assert 55 < merged["performance"]["uses"] < 80
    assert not any(word in json.dumps(merged) for word in ("first", "second"))
    assert merged["id"] in node(reader.path, "search", "refund", "--json").stdout
    assert not any(MARKER.encode() in request["body"] for request in cluster.received())
    assert content_hashes(cluster) == ledger_hashes(cluster)

    install(reader, level="private", tools=TOOLS)
    store(reader, *(chat_log(number) for number in range(5)), skill="support")
    questions = write_lines(tmp_path / "questions.jsonl", [chat_log("q", tools=["lookup"])])
    advice = json.loads(node(reader.path, "advise", questions, "--skill", "support").stdout)
    assert advice["patterns"] == [{"id": merged["id"], "name": "lookup → refund"}]


def test_a_procedure_is_approved_shared_voted_on_and_withdrawn(cluster, tmp_path):
    author, reader = sharing(cluster, "author"), sharing(cluster, "reader", 5)
    store(
        author, sop(instruction="Refund a damaged order, then write to refunds@example.com"), skill="support"
    )
    node(author.path, "publish")
    assert node_json(author.path, "pool") == []

    [item] = [item for item in node_json(author.path, "review") if item["source"] == "kp:sop:1"]
    shown = node_json(author.path, "review", "show", item["id"])
    assert "refunds@example.com" in [removal["text"] for removal in shown["removed"]]
    node(author.path, "review", "approve", item["id"])
    node(author.path, "publish")
    assert sum(shown["content"].encode() in request["body"] for request in cluster.received()) == 1
    assert node_json(author.path, "pool", "reputation")["score"] == 0.3

    node(reader.path, "pool", "refresh")
    [shared] = node_json(reader.path, "pool")
    questions = write_lines(
        tmp_path / "questions.jsonl", [chat_log("q", "refund my damaged order", tools=[])]
    )
    advice = json.loads(node(reader.path, "advise", questions, "--skill", "support").stdout)
    assert [named["id"] for named in advice["sops"]] == [shared["id"]]
    node(author.path, "pool", "vote", shared["id"], "--valid", status=1)
    node(reader.path, "pool", "withdraw", shared["id"], status=1)
    for _ in range(2):
        node(reader.path, "pool", "vote", shared["id"], "--valid")
    assert len(node_json(reader.path, "pool")[0]["metadata"]["validated_by"]) == 1
    assert node_json(reader.path, "pool", "reputation")["score"] == 0.15

    node(author.path, "pool", "withdraw", shared["id"])
    node(reader.path, "pool", "refresh")
    assert node_json(reader.path, "pool") == node_json(author.path, "pool") == []
    node(author.path, "forget", "kp:sop:1")
    assert b"damaged order" not in readable(author.db)


def test_the_timetable_ignores_the_data_and_an_absent_coordinator_costs_nothing(cluster):
    empty, busy = sharing(cluster, "empty"), sharing(cluster, "busy")
    nights = {"empty": [], "busy": []}
    for night in range(1, 9):
        store(busy, *(chat_log(f"{night}-{number}") for number in range(10)), skill="support")
        for name, home in (("empty", empty), ("busy", busy)):
            if publish(home, slot=datetime(2027, 1, 1, 3, tzinfo=UTC) + timedelta(days=night)).posted:
                nights[name].append(night)
    assert nights == {"empty": [1, 3, 7], "busy": [1, 3, 7]}

    cluster.kill("coordinator")
    size = ledger.size(busy.db)
    assert "cannot reach" in node(busy.path, "publish", status=1).stderr
    assert ledger.size(busy.db) == size


def test_the_daemon_releases_after_a_missed_slot(cluster):
    home = sharing(cluster, "a", 20)
    home.db.execute("INSERT INTO facts VALUES ('last_slot', '\"2020-01-01T00:00:00Z\"')")
    cluster.start("a")
    wait_until(lambda: pool.size(home.db) == 1 and not home.db.sql.table("outbox").count)
    assert [entry["kind"] for entry in entries.read_all(home.db)] == ["enrolment", "patterns"]


def test_commands_and_the_daemon_take_turns_with_the_coordinator(cluster):
    home = sharing(cluster, "a")
    cluster.start("a")
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda _: publish(home), range(12)))
    assert all(result.delivery.delivered == result.posted for result in results)
    assert ledger.witnessed_size(home.db) == 13
    assert "warning" not in cluster.log("a")
