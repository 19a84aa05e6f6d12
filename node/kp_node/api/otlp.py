"""What OTLP over HTTP and over gRPC share: the bounded queue, and the answer to an export."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from copy import copy

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from kp_node.api.auth import Caller
from kp_node.home import Home
from kp_node.ingest.span_arrivals import receive
from kp_node.intake.otlp.wire import Request
from kp_node.store import spans
from kp_proto.errors import KPError, RateLimitError
from kp_proto.limits import MAX_DUE_TRACES, MAX_EXPORT_SECONDS, MAX_QUEUED_BYTES, MAX_QUEUED_REQUESTS

RETRY_SECONDS = 1

_SHOWN_ISSUES = 3


class Queue:
    """One thread decodes and stores, so that only one request at a time is unpacked in memory."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="otlp")
        self._requests = self._bytes = 0

    @asynccontextmanager
    async def place(self) -> AsyncIterator[Callable[[int], None]]:
        """Hold a place for one request. Call what this yields with the size of each piece of its body."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            held += size
            self._bytes += size
            if self._requests > MAX_QUEUED_REQUESTS or self._bytes > MAX_QUEUED_BYTES:
                raise RateLimitError("the node is busy with other spans", RETRY_SECONDS)

        self._requests += 1
        try:
            hold(0)
            async with asyncio.timeout(MAX_EXPORT_SECONDS):
                yield hold
        except TimeoutError:
            raise RateLimitError("the request took too long", RETRY_SECONDS) from None
        finally:
            self._requests -= 1
            self._bytes -= held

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
            raise RateLimitError("the node is still assembling earlier spans", RETRY_SECONDS)
        try:
            issues = receive(self._home, read(), caller.agent, caller.skill).issues
        except sqlite3.OperationalError as error:  # such as a full disk: the exporter must keep its spans
            raise RateLimitError(f"the node cannot store spans now: {error}", RETRY_SECONDS) from None
        response = ExportTraceServiceResponse()
        if issues:
            response.partial_success.rejected_spans = len(issues)
            response.partial_success.error_message = "; ".join(map(str, issues[:_SHOWN_ISSUES]))
        return response
