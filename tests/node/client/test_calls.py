import asyncio
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from kp_node.client import (
    AsyncClient,
    AuthenticationError,
    Client,
    NotFoundError,
    RateLimitError,
    UnreachableError,
    ValidationError,
)
from kp_proto.units import parse_unit
from tests.builders import chat_log, kp_trace


def test_importing_it_leaves_the_node_and_its_heavy_libraries_out():
    code = "import sys, kp_node.client as c; c.Client(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "flwr", "grpc", "fastapi", "sqlite3", "kp_runtime"} & set(modules)
    assert {name.split(".")[1] for name in modules if name.startswith("kp_node.")} == {"client"}


def test_every_call(client, traces):
    log = chat_log("calls", "My zeppelin is late & torn?")
    id_ = client.contribute(log, "support")["id"]
    assert client.contribute(parse_unit(kp_trace("model")))["id"] == "kp:trace:model"
    found = client.search("zeppelin", mode="words", types=["ReasoningTrace", "ExpertSOP"], skill=None)
    assert [unit["id"] for unit in found] == [id_]
    assert "zeppelin" in client.few_shot("zeppelin", limit=1)
    assert "lookup" in [tool["name"] for tool in client.advise("support", log["messages"][:1])["tools"]]
    assert client.report_outcome(conversation_id="calls", success=False) == 1
    assert traces()[0]["metadata"]["success"] is False


def test_the_async_client_serves_several_event_loops(client):
    waiting = AsyncClient()
    id_ = asyncio.run(waiting.contribute(chat_log("async", "A quokka"), skill="support"))["id"]
    assert asyncio.run(waiting.search("quokka", mode="words"))[0]["id"] == id_


def test_refusals_are_typed(client):
    with pytest.raises(ValidationError) as raised:
        client.contribute(kp_trace(steps=[]))
    assert raised.value.issues[0].path == "steps"
    with pytest.raises(NotFoundError):
        client.advise("absent")
    with pytest.raises(AuthenticationError):
        Client(api_key="kp_00").search("x")


def test_a_node_that_is_down():
    with pytest.raises(UnreachableError):
        Client().search("x")
    with Client().capture("support") as run:
        assert run.advise() == {
            "tools": [],
            "shortlist": None,
            "reply_probability": None,
            "failure_risk": None,
        }


def test_limits_redirects_and_proxies(monkeypatch):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(int(self.path[-3:]))
            self.send_header("Retry-After", "7")
            self.send_header("Location", "/elsewhere/429")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(RateLimitError) as raised:
            Client(url).search("429")
        with pytest.raises(UnreachableError, match="307"):
            Client(url).search("307")
        server.shutdown()
    assert raised.value.retry_after == 7
    assert asked == ["/v1/knowledge?q=429", "/v1/knowledge?q=307"]  # a proxy would be sent whole URLs


def test_the_manuals_examples(traces):
    page = (Path(__file__).parents[3] / "client" / "README.md").read_text()
    program = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("True True\n", "")
    stored = {trace["task"]["objective"]: trace for trace in traces()}
    assert len(stored) == 5
    assert stored["Where is my parcel?"]["x_conversation_id"] == "T-1"
    assert stored["I want a refund"]["metadata"]["success"] is False


def test_a_proxy_is_used_for_another_host_and_never_for_loopback(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("http_proxy", f"http://ann:secret@127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        for url in (None, "http://node.invalid:4318"):
            with pytest.raises(UnreachableError):
                Client(url, timeout=0.2).search("x")
        with proxy.accept()[0] as first:
            request = first.recv(4096)
    assert request.startswith(b"GET http://node.invalid:4318/v1/knowledge?q=x ")
    assert b"basic yw5uonnly3jlda==" in request.lower()
