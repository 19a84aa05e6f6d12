"""OTLP over gRPC."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
from google.rpc import code_pb2, error_details_pb2, status_pb2

from kp_node.api.auth import authenticate
from kp_node.api.otlp import RETRY_SECONDS, Queue
from kp_node.home import Home
from kp_node.intake.otlp.from_protobuf import read_protobuf
from kp_node.intake.otlp.wire import TooLargeError
from kp_proto.errors import AuthenticationError, KPError, RateLimitError, ValidationError
from kp_proto.limits import MAX_REQUEST_BYTES

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_GRACE_SECONDS = 1
_READ_AT_ONCE = 3  # gRPC tells a message's size only after it has unpacked all of it
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    ("grpc.so_reuseport", 0),  # or a second node would silently take half of the spans
)


@asynccontextmanager
async def serving(home: Home, host: str, port: int, tls: tuple[bytes, bytes] | None) -> AsyncIterator[int]:
    """Serve until the block ends, and yield the port. `tls` is a certificate and its key, in PEM."""
    queue, reading = Queue(home), asyncio.Semaphore(_READ_AT_ONCE)

    async def export(_: object, context: Any) -> bytes:
        try:
            caller = authenticate(home, dict(context.invocation_metadata()).get("authorization"))
            async with queue.place() as hold:
                async with reading:
                    body = await context.read()
                if not isinstance(body, bytes):  # gRPC has refused it
                    raise TooLargeError.over()
                hold(len(body))
                return (await queue.export(caller, lambda: read_protobuf(body))).SerializeToString()
        except AuthenticationError as error:
            code, details = grpc.StatusCode.UNAUTHENTICATED, str(error)
        except TooLargeError as error:
            code, details = grpc.StatusCode.RESOURCE_EXHAUSTED, str(error)
        except ValidationError as error:
            code, details = grpc.StatusCode.INVALID_ARGUMENT, str(error)
        except RateLimitError as error:
            context.set_trailing_metadata(_retry_trailers(error))
            code, details = grpc.StatusCode.UNAVAILABLE, str(error)
        # Not `abort`, whose exception would keep the body in memory.
        context.set_code(code)
        context.set_details(details)
        return b""

    server = grpc.aio.server(options=_OPTIONS)
    # As a stream, which is the same on the wire, the message is not read until its sender has shown a key.
    methods: dict[str, Any] = {"Export": grpc.stream_unary_rpc_method_handler(export)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(_SERVICE, methods)])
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


def _retry_trailers(error: RateLimitError) -> tuple[tuple[str, bytes], ...]:
    """The specification's form, and the one that the Python exporter reads."""
    retry = error_details_pb2.RetryInfo(retry_delay={"seconds": RETRY_SECONDS})
    status = status_pb2.Status(code=code_pb2.UNAVAILABLE, message=str(error))
    status.details.add().Pack(retry)
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),
    )
