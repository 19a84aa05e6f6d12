import subprocess
import sys

import pytest

from kp_node.client import Client, sender
from kp_node.client import spool as spooling
from tests.builders import install
from tests.node.api.running import RunningNode
from tests.programs import wait_until

FORKING_AGENT = """
import multiprocessing
from kp_node.client import Client

@Client().capture("support")
def agent(question): pass

def work(name):
    for number in range(20):
        agent(f"{name} {number}")

work("before")
children = [multiprocessing.get_context("fork").Process(target=work, args=(name,)) for name in "abc"]
[child.start() for child in children]
work("after")
[child.join() for child in children]
"""


def say(client, text, skill="support"):
    with client.capture(skill) as run:
        run.user(text)
    return run


def on_disk(spool):
    return b"".join(file.read_bytes() for file in spool.glob("*/*"))


@pytest.mark.slow
def test_forked_processes_deliver_everything_as_they_exit(traces, spool):
    subprocess.run([sys.executable, "-c", FORKING_AGENT], check=True, timeout=60)
    objectives = [trace["task"]["objective"] for trace in traces()]
    assert len(objectives) == len(set(objectives)) == 100


@pytest.mark.slow
def test_an_outage_loses_nothing_and_doubles_nothing(home, spool, monkeypatch):
    install(home)
    install(home, "silent", knowledge_capture="false")
    with RunningNode(home) as node:
        monkeypatch.setenv("KP_NODE_URL", node.url)
        monkeypatch.setenv("KP_API_KEY", key := node.key())
        client = Client()
        say(client, "unrecorded", "silent")
        assert client.flush(60)
        node.kill()
        subprocess.run([sys.executable, "-c", FORKING_AGENT], check=True, timeout=60)
        say(client, "unrecorded", "silent")
        assert not client.flush(60)
        assert b"unrecorded" not in on_disk(spool)
        assert key.encode() not in on_disk(spool) + str(list(spool.rglob("*"))).encode()
        assert all(path.stat().st_mode & 0o077 == 0 for path in spool.rglob("*"))
        # As after a crash between the node's answer and the file's removal, and one in mid-write.
        (folder,) = spool.iterdir()
        (folder / "0.jsonl").write_bytes(on_disk(spool) + b'\n["support", {"cut')
        node.start()
        assert Client(api_key=node.key("bob")).flush(60)
        wait_until(lambda: not on_disk(spool))
    assert list(home.db.execute("SELECT owner, count(*) FROM units GROUP BY 1")) == [("kp:agent:alice", 100)]


def test_a_rejected_trace_does_not_block_the_rest(client, traces, caplog):
    with client.capture("support") as run:
        run.id = "no trace's id"
        run.user("invalid")
    say(client, "fine")
    assert [trace["task"]["objective"] for trace in traces()] == ["fine"]
    assert caplog.text.count("the node rejected") == 1


def test_the_spool_is_bounded(spool, monkeypatch, caplog):
    monkeypatch.setattr(spooling, "MAX_SPOOL_BYTES", 5000)
    client = Client()
    for _ in range(30):
        say(client, "Hello")
    assert not client.flush(60)
    assert 4000 < len(on_disk(spool)) <= 5000
    assert "is full" in caplog.text


def test_memory_is_bounded(client, traces, monkeypatch):
    monkeypatch.setattr(sender, "MAX_QUEUE_LENGTH", 5000)
    say(client, "x" * 5000)
    say(client, "fits")
    assert [trace["task"]["objective"] for trace in traces()] == ["fits"]


def test_a_spool_that_cannot_be_written_breaks_nothing(spool, caplog):
    spool.write_text("not a folder")
    say(client := Client(), "Hello")
    client.flush(60)
    assert "1 traces were dropped" in caplog.text
