"""Flower as it ships: a SuperLink and SuperNodes with TLS, on loopback, running the app in flower_app/."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from statistics import mean

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.peers.federation import wait_until
from benchmarks.splits import Json
from kp_node.demo.processes import free_ports

_HOST = "127.0.0.1"
_ROUNDS = {"fedavg-rounds": 1, "secagg-rounds": 1}
_PATIENCE_SECONDS = 600


def measure(nodes: int, values: int, folder: Path) -> Json:
    app = shutil.copytree(Path(__file__).with_name("flower_app"), folder / "app")
    certificate, key, output = folder / "link.crt", folder / "link.key", folder / "seconds.json"
    _certify(certificate, key)
    with free_ports(1 + nodes) as ports:
        port, *node_ports = ports
    address = f"{_HOST}:{port}"
    with ExitStack() as stack:
        tls = f"--ssl-certfile={certificate}", f"--ssl-ca-certfile={certificate}", f"--ssl-keyfile={key}"
        offline = "--disable-runtime-dependency-installation"
        stack.enter_context(_running(folder / "link", "flower-superlink", *_bound(port), *tls, offline))
        wait_until(lambda: _listening(port), "the SuperLink")
        dialling = f"--superlink={address}", f"--root-certificates={certificate}"
        supernodes = [
            stack.enter_context(_running(folder / f"node-{own}", "flower-supernode", *_bound(own), *dialling))
            for own in node_ports
        ]
        (folder / "operator").mkdir()
        (folder / "operator/config.toml").write_text(
            f'[superlink]\ndefault = "link"\n[superlink.link]\naddress = "{address}"\n'
            f"root-certificates = {json.dumps(str(certificate))}\n"
        )
        config = _ROUNDS | {"nodes": nodes, "values": values, "output": str(output)}
        settings = (f"--run-config={name}={json.dumps(value)}" for name, value in config.items())
        run = stack.enter_context(
            _running(folder / "operator", "flwr", "run", str(app), "--stream", *settings)
        )
        resident = []

        def finished() -> bool:
            resident.append(_megabytes(supernodes[0]))
            return run.poll() is not None or (output.exists() and output.stat().st_size > 0)

        wait_until(finished, "Flower's rounds", _PATIENCE_SECONDS)
    if not output.exists() or not (timed := json.loads(output.read_text()))["whole"]:
        raise RuntimeError(f"Flower's rounds failed:\n{(folder / 'operator/log').read_text()[-3000:]}")
    return {
        "seconds_per_round": {kind: mean(timed["seconds"][kind]) for kind in ("fedavg", "secagg")},
        "each_round": timed["seconds"],
        "node_peak_mb": max(resident),
    }


def _bound(port: int) -> tuple[str, str]:
    return f"--host={_HOST}", f"--port={port}"


@contextmanager
def _running(home: Path, program: str, *arguments: str) -> Iterator[psutil.Popen]:
    home.mkdir(exist_ok=True)
    programs = Path(sys.executable).parent
    environment = os.environ | {
        "FLWR_HOME": str(home),
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": _HOST,
    }
    with (home / "log").open("w") as log:
        process = psutil.Popen(
            [programs / program, *arguments], stdout=log, stderr=subprocess.STDOUT, env=environment, cwd=home
        )
    try:
        yield process
    finally:
        _end(process)
        process.wait()


def _end(process: psutil.Process) -> None:
    """Flower starts a process for each message, so each is stopped before its children are listed."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()
        for child in process.children():
            _end(child)
        process.kill()


def _megabytes(supernode: psutil.Process) -> float:
    """Resident now, in a SuperNode and the processes that it has started."""
    total = 0
    for process in (supernode, *supernode.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _certify(certificate: Path, key_file: Path) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=SuperLink")
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(minutes=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(_HOST))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate.write_bytes(signed.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
