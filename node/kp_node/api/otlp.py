"""What OTLP over HTTP and over gRPC share: the bounded queue, and the answer to an export."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from copy import copy
from typing import Any

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from kp_node.api.auth import Caller
from kp_node.api.capacity import Capacity
from kp_node.api.errors import UnavailableError
from kp_node.home import Home
from kp_node.ingest.span_arrivals import receive
from kp_node.intake.otlp.wire import Request
from kp_node.store import spans
from kp_proto.errors import KPError
from kp_proto.limits import MAX_DUE_TRACES, MAX_EXPORT_SECONDS, MAX_QUEUED_BYTES, MAX_QUEUED_REQUESTS
from kp_runtime.sqlite import sqlite3

_SHOWN_ISSUES = 3

_DISCARDED: Any = {
    "error_message": "kp-node keeps only traces, and discarded this; "
    "name it in OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, not in OTEL_EXPORTER_OTLP_ENDPOINT"
}
OTHER_SIGNALS: dict[str, Message] = {
    "metrics": ExportMetricsServiceResponse(partial_success=_DISCARDED),
    "logs": ExportLogsServiceResponse(partial_success=_DISCARDED),
}
"""The answers to what the node does not keep: a success with a warning, which an exporter does not retry."""


class Queue:
    """One thread decodes and stores, so that only one request at a time is unpacked in memory."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="otlp")
        busy = UnavailableError("the node is busy with other spans")
        self._capacity = Capacity(MAX_QUEUED_REQUESTS, MAX_QUEUED_BYTES, busy)

    @asynccontextmanager
    async def place(self) -> AsyncIterator[Callable[[int], None]]:
        """Hold a place for one request. Call what this yields with the size of each piece of its body."""
        try:
            with self._capacity.place() as hold:
                async with asyncio.timeout(MAX_EXPORT_SECONDS):
                    yield hold
        except TimeoutError:
            raise UnavailableError("the request took too long") from None

    async def export(self, caller: Caller, read: Callable[[], Request]) -> ExportTraceServiceResponse:
        """Returns once the spans are on disk."""
        answer = await asyncio.wrap_future(self._worker.submit(self._export, caller, read))
        if isinstance(answer, KPError):
            raise copy(answer)
        return answer

    def _export(self, caller: Caller, read: Callable[[], Request]) -> ExportTraceServiceResponse | KPError:
        try:
            return self._store(caller, read)
        except KPError as error:
            # Raised through a future, it would hold the body in a cycle until the next garbage collection.
            return copy(error)

    def _store(self, caller: Caller, read: Callable[[], Request]) -> ExportTraceServiceResponse:
        if spans.count_due(self._home.db, time.time(), MAX_DUE_TRACES) >= MAX_DUE_TRACES:
            raise UnavailableError("the node is still assembling earlier spans")
        try:
            issues = receive(self._home, read(), caller.agent, caller.skill).issues
        except sqlite3.OperationalError as error:  # such as a full disk: the exporter must keep its spans
            raise UnavailableError(f"the node cannot store spans now: {error}") from None
        response = ExportTraceServiceResponse()
        if issues:
            response.partial_success.rejected_spans = len(issues)
            response.partial_success.error_message = "; ".join(map(str, issues[:_SHOWN_ISSUES]))
        return response
