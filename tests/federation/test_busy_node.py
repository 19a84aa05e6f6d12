"""A node that serves its agents while it takes part in a cycle."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kp_node.base import ports
from kp_node.client import Client
from kp_node.store import api_keys, models
from tests.builders import chat_log, install, skill_text, store, write_lines
from tests.programs import node_json, wait_until

pytestmark = pytest.mark.slow


def test_agents_a_cycle_and_commands_at_once(cluster, tmp_path):
    for name in "abc":
        home = cluster.enrol(name)
        install(home)
        store(home, *(chat_log(number) for number in range(30)), skill="support")
    cluster.start(*"abc")
    cluster.add_model(skill_text())
    home, done = cluster.homes["a"], threading.Event()
    url, key = ports.read(home.path)["url"], api_keys.create(home.db, "busy")

    def send(name):
        with Client(url, key, timeout=60) as client:
            for count in range(1, 20_000):
                client.contribute(chat_log(f"{name}-{count}"), "support")
                if done.is_set():
                    break
            return count

    logs = write_lines(tmp_path / "logs.jsonl", [chat_log(f"file-{number}") for number in range(300)])
    with ThreadPoolExecutor(5) as pool:
        senders = [pool.submit(send, name) for name in "wxyz"]
        ingest = pool.submit(node_json, home.path, "ingest", logs, "--skill", "support")
        try:
            [report] = cluster.coordinator("train", "--rounds", 5)
            assert ingest.result()["stored"] == 300
        finally:
            done.set()

    assert (report["members"], report["void_rounds"]) == (list("abc"), 0)
    sent = sum(sender.result() for sender in senders)
    assert node_json(home.path, "status")["units"]["federated"] == 30 + 300 + sent
    assert "locked" not in cluster.log("a")
    wait_until(lambda: models.shared_versions(home.db))
    with Client(url, key) as client:
        assert client.advise("support", [], "shared")["tools"]
