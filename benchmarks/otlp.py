"""Spans a second through a running node, from the first request until every trace is a scored unit.

    python benchmarks/otlp.py FOLDER [--copies N] [--grpc]

FOLDER has a folder of captured `.pb` requests for each framework. Each is sent N times under new ids.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import kp_runtime.telemetry  # noqa: F401
from kp_node.base import ports
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.home import Home, create_home
from kp_node.store import api_keys

BATCH_SPANS = 512  # as the SDK's exporters send
PATIENCE_SECONDS = 600
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def requests(folder: Path, copies: int) -> tuple[list[bytes], int]:
    captures = [
        b"".join(file.read_bytes() for file in files)
        for framework in sorted(folder.iterdir())
        if (files := sorted(framework.glob("*.pb")))
    ]
    bodies, batch, in_batch, total = [], [], 0, 0
    for copy in range(copies):
        for capture in captures:
            own = capture.replace(b"A-1042", b"%06d" % copy).replace(b"conv-42", b"c%06d" % copy)
            request, ids = ExportTraceServiceRequest.FromString(own), {}
            for group in request.resource_spans:
                for span in (span for scope in group.scope_spans for span in scope.spans):
                    span.trace_id = ids.setdefault(span.trace_id, secrets.token_bytes(16))
                    in_batch, total = in_batch + 1, total + 1
            batch.append(request.SerializeToString())
            if in_batch >= BATCH_SPANS:
                bodies.append(b"".join(batch))
                batch, in_batch = [], 0
    return [*bodies, b"".join(batch)], total


def wait_until(ready) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not ready():
        if time.monotonic() > deadline:
            sys.exit("gave up waiting for the node")
        time.sleep(0.05)


def send_all(home: Home, bodies: list[bytes], over_grpc: bool) -> None:
    listening, key = ports.read(home.path), f"Bearer {api_keys.create(home.db, 'benchmark')}"
    headers = {"Authorization": key, "Content-Type": "application/x-protobuf"}
    with (
        httpx.Client(base_url=listening["url"], headers=headers, timeout=60, trust_env=False) as client,
        grpc.insecure_channel(
            f"127.0.0.1:{listening['grpc_port']}", [("grpc.enable_http_proxy", 0)]
        ) as channel,
        ThreadPoolExecutor(2) as senders,
    ):

        def send(body: bytes) -> None:
            if over_grpc:
                channel.unary_unary(EXPORT)(body, 60, [("authorization", key)])
            else:
                client.post("/v1/traces", content=body).raise_for_status()

        list(senders.map(send, bodies))


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--copies", type=int, default=1000)
    parser.add_argument("--grpc", action="store_true")
    options = parser.parse_args()
    bodies, spans = requests(options.folder, options.copies)
    with tempfile.TemporaryDirectory() as folder:
        home = create_home(Path(folder) / "node", locate_encoder())
        program = Path(sys.executable).with_name("kp-node")
        command = [program, "--home", home.path, "run", "--port", "0", "--grpc-port", "0"]
        with subprocess.Popen(command) as daemon:
            try:
                wait_until(lambda: ports.read(home.path))
                started, cpu = time.monotonic(), cpu_seconds(daemon.pid)
                send_all(home, bodies, options.grpc)
                acknowledged = time.monotonic() - started
                soon = "SELECT 1 FROM span_traces WHERE due < ? LIMIT 1"  # a trace with no steps waits longer
                wait_until(lambda: not home.db.value(soon, (time.time() + 5,)))
                assembled, cpu = time.monotonic() - started, cpu_seconds(daemon.pid) - cpu
            finally:
                daemon.terminate()
        figures = {
            "spans": spans,
            "bytes_per_span": sum(map(len, bodies)) // spans,
            "units": home.db.value("SELECT count(*) FROM units"),
            "acknowledged_per_second": round(spans / acknowledged),
            "assembled_per_second": round(spans / assembled),
            "spans_per_cpu_second": round(spans / cpu),
        }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
