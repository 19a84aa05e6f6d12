import json
import socket
from uuid import uuid4

import pytest

from kp_node.client import Client, sender
from tests.builders import install
from tests.node.api.running import RunningNode


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    """Keeps every test from the user's spool and from the default URL."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("KP_NODE_URL", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        monkeypatch.setenv("KP_API_KEY", "kp_0123")
        monkeypatch.setenv("KP_SPOOL_DIR", str(tmp_path / "spool"))
        yield tmp_path / "spool"
        sender._senders.clear()


@pytest.fixture(scope="package")
def node(new_home):
    home = new_home()
    install(home, domain="retail")
    install(home, "silent", knowledge_capture="false")
    with RunningNode(home) as running:
        yield running


@pytest.fixture
def agent():
    return f"agent-{uuid4().hex}"


@pytest.fixture
def client(node, agent, spool, monkeypatch):
    monkeypatch.setenv("KP_NODE_URL", node.url)
    monkeypatch.setenv("KP_API_KEY", node.key(agent))
    with Client() as client:
        yield client


@pytest.fixture
def traces(node, agent, client):
    """What the node holds from this test's agent, once everything is delivered."""

    def traces():
        assert client.flush(60)
        query = "SELECT json FROM units JOIN bodies USING (seq) WHERE owner = ? ORDER BY seq"
        return [json.loads(text) for (text,) in node.home.db.execute(query, (f"kp:agent:{agent}",))]

    return traces
