"""Callers with no key cannot take the port from agents."""

import resource
import socket
from contextlib import ExitStack

import pytest

from kp_proto.limits import MAX_STRANGER_CONNECTIONS
from kp_runtime.connections import raise_open_file_limit

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_idle_strangers_displace_only_each_other(running):
    raise_open_file_limit()
    resource.prlimit(running.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
    regular = running.client()
    stream = regular.get("/v1/skills").extensions["network_stream"]
    with ExitStack() as stack:
        strangers = [
            stack.enter_context(socket.create_connection(("127.0.0.1", running.port), timeout=60))
            for _ in range(1050)
        ]
        assert running.client("newcomer").get("/v1/skills").status_code == 200
        assert regular.get("/v1/skills").extensions["network_stream"] is stream
        assert all(stranger.recv(1) == b"" for stranger in strangers[:-MAX_STRANGER_CONNECTIONS])
    assert "cannot accept" not in running.log()
