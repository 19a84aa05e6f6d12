"""OTLP over gRPC."""

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import Message
from google.rpc import code_pb2, error_details_pb2, status_pb2

from kp_node.api.auth import authenticate
from kp_node.api.errors import RETRY_SECONDS, UnavailableError, status_of
from kp_node.api.otlp import OTHER_SIGNALS, Queue
from kp_node.home import Home
from kp_node.intake.otlp.from_protobuf import read_protobuf
from kp_node.intake.otlp.wire import TooLargeError
from kp_proto.errors import KPError
from kp_proto.limits import MAX_REQUEST_BYTES, MAX_STRANGER_SECONDS

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_GRACE_SECONDS = 1
_READ_AT_ONCE = 3  # gRPC tells a message's size only after it has unpacked all of it
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    ("grpc.so_reuseport", 0),  # or a second node would silently take half of the spans
    ("grpc.server_handshake_timeout_ms", MAX_STRANGER_SECONDS * 1000),
    ("grpc.max_connection_idle_ms", 60_000),  # an exporter connects again by itself
)


@asynccontextmanager
async def serving(home: Home, host: str, port: int, tls: tuple[bytes, bytes] | None) -> AsyncIterator[int]:
    """Serve until the block ends, and yield the port. `tls` is a certificate and its key, in PEM."""
    queue, reading = Queue(home), asyncio.Semaphore(_READ_AT_ONCE)

    async def export(fixed_answer: Message | None, _: object, context: Any) -> bytes:
        try:
            caller = authenticate(home, dict(context.invocation_metadata()).get("authorization"))
            async with queue.place() as hold:
                async with reading:
                    body = await context.read()
                if not isinstance(body, bytes):  # gRPC has refused it
                    raise TooLargeError.over()
                hold(len(body))
                answer = fixed_answer or await queue.export(caller, lambda: read_protobuf(body))
                return answer.SerializeToString()
        except KPError as error:
            if isinstance(error, UnavailableError):
                context.set_trailing_metadata(_retry_trailers(error))
            # Not `abort`, whose exception would keep the body in memory.
            context.set_code(_CODES[status_of(error).grpc])
            context.set_details(str(error))
        return b""

    # Callers with no key must not use up the descriptors that the HTTP port and the database need.
    most_connections = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4, 2**20)
    server = grpc.aio.server(options=[*_OPTIONS, ("grpc.max_allowed_incoming_connections", most_connections)])
    for signal, fixed_answer in {"trace": None, **OTHER_SIGNALS}.items():
        # As a stream, which is the same on the wire, a message is not read until its sender has shown a key.
        handler: Any = grpc.stream_unary_rpc_method_handler(partial(export, fixed_answer))
        service = f"opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {"Export": handler})])
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        if tls is None:
            bound = server.add_insecure_port(address)
        else:
            bound = server.add_secure_port(address, grpc.ssl_server_credentials([(tls[1], tls[0])]))
    except RuntimeError:
        raise KPError(f"cannot listen on {address} for OTLP over gRPC: pass another --grpc-port") from None
    await server.start()
    try:
        yield bound
    finally:
        await server.stop(_GRACE_SECONDS)


def _retry_trailers(error: UnavailableError) -> tuple[tuple[str, bytes], ...]:
    """The specification's form, and the one that the Python exporter reads."""
    retry = error_details_pb2.RetryInfo(retry_delay={"seconds": RETRY_SECONDS})
    status = status_pb2.Status(code=code_pb2.UNAVAILABLE, message=str(error))
    status.details.add().Pack(retry)
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),
    )
