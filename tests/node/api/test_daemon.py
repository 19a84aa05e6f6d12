"""Starting, stopping, and where the daemon agrees to listen."""

import asyncio
import socket
import ssl
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from kp_node.base import ports
from kp_node.base.config import ApiSettings
from kp_node.base.keys import private_pem
from kp_node.daemon.server import serve
from tests.builders import chat_log, kp_trace
from tests.node.api.running import RunningNode
from tests.programs import node, node_json, wait_until

pytestmark = pytest.mark.slow


def configure(home, text):
    (home.path / "node.toml").write_text(text)


def test_status_and_a_clean_stop(running):
    running.client().post("/v1/knowledge", json=chat_log(1))
    status = node_json(running.home.path, "status")
    assert status["api"] == {"url": running.url, "port": running.port, "grpc_port": running.grpc_port}
    assert (status["units_without_skill"], status["waiting_spans"]) == (1, 0)
    assert running.url in node(running.home.path, "status").stdout
    assert "libtorch" not in Path(f"/proc/{running.process.pid}/maps").read_text()
    running.process.terminate()
    assert running.process.wait(30) == 0
    assert "stopped" in running.log().splitlines()[-1] and "warning" not in running.log().lower()
    assert node_json(running.home.path, "status")["api"] is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('host = "0.0.0.0"', "in the clear"),
        ('tls_key = "node.key"', "set both"),
        ('tls_key = "node.toml"\ntls_certificate = "absent.crt"', "PEM files"),
    ],
)
def test_unsafe_settings_stop_the_start(home, settings, message):
    configure(home, f"[api]\n{settings}\n")
    assert message in node(home.path, "run", "--port", 0, "--grpc-port", 0, status=1).stderr


@pytest.mark.parametrize(("taken", "free"), [("--port", "--grpc-port"), ("--grpc-port", "--port")])
def test_a_taken_port_is_a_clear_error(home, taken, free):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        last_line = node(home.path, "run", taken, port, free, 0, status=1).stderr.splitlines()[-1]
    assert f"port {port}" in last_line and taken in last_line


def test_tls_and_host_names(home):
    key, now = home.keys.tls, datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=node.test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("node.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    (home.path / "node.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    (home.path / "node.key").write_bytes(private_pem(key))
    configure(home, '[api]\ntls_certificate = "node.crt"\ntls_key = "node.key"\nhost_names = ["node.test"]\n')
    with RunningNode(home) as running:
        client = running.client(verify=ssl.create_default_context(cafile=home.path / "node.crt"))
        answer = client.get(
            "/v1/knowledge", headers={"Host": "node.test"}, extensions={"sni_hostname": "node.test"}
        )
        assert (answer.url.scheme, answer.status_code) == ("https", 200)


def test_retention_runs_in_the_daemon(running):
    client = running.client()
    client.post("/v1/knowledge", json=kp_trace()).raise_for_status()
    configure(running.home, "[retention]\ndays = 0.000001\n")
    wait_until(lambda: client.get("/v1/knowledge/kp:trace:1").status_code == 404)


def test_a_taken_grpc_port_that_nobody_chose_is_only_a_warning(home, caplog):
    seen, stop = [], threading.Event()

    def ready():
        seen.append(ports.read(home.path))
        stop.set()

    with socket.create_server(("127.0.0.1", 0)) as other:
        defaults = ApiSettings.model_construct(_fields_set=set(), port=0, grpc_port=other.getsockname()[1])
        asyncio.run(serve(home, defaults, stop, ready))
    assert seen[0]["port"] and seen[0]["grpc_port"] is None
    assert "without OTLP over gRPC" in caplog.text
