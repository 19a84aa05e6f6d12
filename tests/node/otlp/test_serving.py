"""A running node, with real exporters and real sockets."""

import asyncio
import gzip
import os
import re
import subprocess
import sys
import threading
import zlib
from itertools import count
from pathlib import Path

import grpc
import httpx
import pytest
from fastapi import FastAPI
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from kp_node.api import otlp, otlp_grpc, otlp_http
from kp_node.store import api_keys, spans
from tests.builders import install
from tests.node.api.running import RunningNode
from tests.node.otlp.sending import body_of, calls, configure, document_of, root, send, tool, traces
from tests.programs import wait_until

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}
GZIP = {"Content-Encoding": "gzip"}
DIRECT = [("grpc.enable_http_proxy", 0)]
AGENT = """
from opentelemetry.exporter.otlp.proto.{}.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("test")
with tracer.start_as_current_span("run", attributes={{"gen_ai.operation.name": "invoke_agent"}}) as run:
    tracer.start_span("execute_tool lookup", attributes={{"gen_ai.operation.name": "execute_tool"}}).end()
print(f"{{run.get_span_context().trace_id:032x}}")
"""


@pytest.fixture(scope="module")
def node(new_home):
    home = new_home()
    configure(home)
    install(home)
    with RunningNode(home) as running:
        yield running


def stored(node, trace_id):
    return wait_until(lambda: [each for each in traces(node.home) if each.id == f"kp:trace:{trace_id}"])[0]


def export(node, body, key, **options):
    with grpc.insecure_channel(f"127.0.0.1:{node.grpc_port}", DIRECT) as channel:
        return channel.unary_unary(EXPORT)(body, 60, [("authorization", f"Bearer {key}")], **options)


def peak_mib(node):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[1]) // 1024


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_real_exporter_needs_two_variables(node, protocol):
    port = node.port if protocol == "http" else node.grpc_port
    variables = {
        "PATH": os.environ["PATH"],
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{node.key('sdk', 'support')}",
    }
    command = [sys.executable, "-c", AGENT.format(protocol)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60, check=True)
    assert done.stderr == ""
    trace = stored(node, done.stdout.strip())
    assert (calls(trace)[0].tool.name, trace.metadata.agent_id) == ("lookup", "kp:agent:sdk")
    assert (trace.source_skill, trace.metadata.privacy_level) == ("kp:skill:support:0", "federated")


def test_partial_success_in_each_encoding(node):
    client, bodies = node.client(), [body_of(tool(trace), tool(0), root(trace)) for trace in (1, 2, 3)]
    answer = client.post("/v1/traces", json=document_of(bodies[0]))
    assert answer.json()["partialSuccess"]["rejectedSpans"] == "1"
    for answer in (
        client.post("/v1/traces", content=gzip.compress(bodies[1]), headers=PROTOBUF | GZIP).content,
        export(node, bodies[2], node.key(), compression=grpc.Compression.Gzip),
    ):
        partial = ExportTraceServiceResponse.FromString(answer).partial_success
        assert partial.rejected_spans == 1 and "spans.1.traceId" in partial.error_message
    assert all(calls(stored(node, f"{trace:032x}")) for trace in (1, 2, 3))
    assert client.post("/v1/traces", json={}).json() == {}
    assert export(node, b"", node.key()) == b""


def test_errors_are_statuses(node):
    client = node.client()
    for sender, body, headers, expected in [
        (node.client(None), b"", PROTOBUF, 401),
        (client, b"\xff", PROTOBUF, 400),
        (client, b"plain", PROTOBUF | GZIP, 400),
        (client, b"", {"Content-Type": "text/plain"}, 415),
    ]:
        answer = sender.post("/v1/traces", content=body, headers=headers)
        assert answer.status_code == expected and Status.FromString(answer.content).message
    answer = client.post("/v1/traces", content=b"[" * 1_000_000, headers=JSON)
    assert answer.status_code == 400 and "nested" in answer.json()["message"]
    for body, key, code in [(b"", "kp_00", "UNAUTHENTICATED"), (b"\xff", node.key(), "INVALID_ARGUMENT")]:
        with pytest.raises(grpc.RpcError) as refusal:
            export(node, body, key)
        assert refusal.value.code().name == code


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_bombs_are_refused_in_little_memory(node):
    before, client, zeros = peak_mib(node), node.client(), bytes(600 * 2**20)
    for body, headers in [(zeros, PROTOBUF), (b"[" + b"[]," * 20_000_000, JSON)]:
        answer = client.post("/v1/traces", content=zlib.compress(body, 1, wbits=31), headers=headers | GZIP)
        assert answer.status_code == 413
    with pytest.raises(grpc.RpcError) as refusal:
        export(node, zeros, node.key(), compression=grpc.Compression.Gzip)
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    for _ in range(8):  # each is just under the limit, and none may stay in memory
        with pytest.raises(grpc.RpcError):
            export(node, zeros[: 60 * 2**20], node.key(), compression=grpc.Compression.Gzip)
    assert peak_mib(node) - before < 400
    assert client.post("/v1/traces", json={}).status_code == 200


@pytest.mark.parametrize("limit", ["MAX_QUEUED_REQUESTS", "MAX_QUEUED_BYTES", "MAX_DUE_TRACES"])
def test_overload_asks_for_a_retry(home, monkeypatch, limit):
    key, body = f"Bearer {api_keys.create(home.db, 'ann')}", body_of(tool(2))
    send(home, root(1), assemble=False)
    monkeypatch.setattr(otlp, limit, 0)
    app = FastAPI()
    app.include_router(otlp_http.router(home))

    async def served(scope, *channels):
        await app(scope | {"state": {"keep": print}}, *channels)

    async def try_both():
        async with (
            httpx.AsyncClient(transport=httpx.ASGITransport(served), base_url="http://localhost") as client,
            otlp_grpc.serving(home, "127.0.0.1", 0, None) as port,
            grpc.aio.insecure_channel(f"127.0.0.1:{port}", DIRECT) as channel,
        ):
            answer = await client.post("/v1/traces", content=body, headers=PROTOBUF | {"Authorization": key})
            with pytest.raises(grpc.aio.AioRpcError) as refusal:
                await channel.unary_unary(EXPORT)(body, metadata=[("authorization", key)])
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
        [detail] = Status.FromString(refusal.value.trailing_metadata()["grpc-status-details-bin"]).details
        assert RetryInfo.FromString(detail.value).retry_delay.seconds == 1

    asyncio.run(try_both())
    assert spans.count_waiting(home.db) == 1


@pytest.mark.parametrize(
    ("signal", "response"), [("metrics", ExportMetricsServiceResponse), ("logs", ExportLogsServiceResponse)]
)
def test_other_signals_are_answered_with_a_warning_and_discarded(node, signal, response):
    over_http = node.client().post(f"/v1/{signal}", content=b"", headers=PROTOBUF).raise_for_status()
    method = f"/opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service/Export"
    with grpc.insecure_channel(f"127.0.0.1:{node.grpc_port}", DIRECT) as channel:
        over_grpc = channel.unary_unary(method)(b"", 60, [("authorization", f"Bearer {node.key()}")])
    assert over_http.content == over_grpc
    assert "OTLP_TRACES_ENDPOINT" in response.FromString(over_grpc).partial_success.error_message
    assert "partialSuccess" in node.client().post(f"/v1/{signal}", json={}).json()
    assert node.client(None).post(f"/v1/{signal}", json={}).status_code == 401


@pytest.mark.slow
def test_kill_9_loses_nothing_acknowledged_and_doubles_nothing(home):
    numbers, acknowledged, unsure = count(1), [], []

    def post(client, batch):
        parts = [part for trace in batch for part in (tool(trace, 2), tool(trace, 3), root(trace))]
        return client.post("/v1/traces", content=body_of(*parts), headers=PROTOBUF).status_code

    def load(client):
        for _ in range(500):
            batch = [next(numbers) for _ in range(10)]
            try:
                (acknowledged if post(client, batch) == 200 else unsure).append(batch)
            except httpx.TransportError:
                return unsure.append(batch)
        return None

    with RunningNode(home) as node:
        clients = [node.client(skill="support") for _ in range(2)]
        for kill in (1, 2):
            threads = [threading.Thread(target=load, args=(client,)) for client in clients]
            for thread in threads:
                thread.start()
            wait_until(lambda kill=kill: home.db.value("SELECT count(*) FROM units") > 300 * kill)
            node.kill()
            for thread in threads:
                thread.join()
            node.start()
        assert all(post(clients[0], batch) == 200 for batch in unsure)
        wait_until(lambda: spans.next_due(home.db) is None)
    found = traces(home)
    sent = sorted(trace for batch in acknowledged + unsure for trace in batch)
    assert sorted(trace.id for trace in found) == [f"kp:trace:{trace:032x}" for trace in sent]
    assert {len(calls(trace)) for trace in found} == {2}
