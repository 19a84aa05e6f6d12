"""What every gRPC method shares: the caller's certificate, and errors as status codes."""

import logging
import math
import ssl
from collections.abc import Awaitable, Callable
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from kp_proto.errors import (
    AuthenticationError,
    ConflictError,
    ForbiddenError,
    KPError,
    NotFoundError,
    ProtocolError,
    RateLimitError,
    SanitizationError,
    ValidationError,
)
from kp_runtime.sqlite import sqlite3

R = TypeVar("R", bound=Message)

_MAX_DETAILS_LENGTH = 500  # a client takes trailers of over 8 KiB for RESOURCE_EXHAUSTED, and loses the cause

_log = logging.getLogger(__name__)


class StoppingError(KPError):
    code = "STOPPING"


_STATUS: dict[type[KPError], grpc.StatusCode] = {
    AuthenticationError: grpc.StatusCode.UNAUTHENTICATED,
    ForbiddenError: grpc.StatusCode.PERMISSION_DENIED,
    ValidationError: grpc.StatusCode.INVALID_ARGUMENT,
    SanitizationError: grpc.StatusCode.INVALID_ARGUMENT,
    ProtocolError: grpc.StatusCode.INVALID_ARGUMENT,
    ConflictError: grpc.StatusCode.FAILED_PRECONDITION,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    StoppingError: grpc.StatusCode.UNAVAILABLE,
}


def unary(
    request_type: type[R], method: Callable[[bytes, R], Awaitable[Message]]
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    """Serve `method(certificate, request)`, where the certificate is the caller's, in DER."""

    async def handle(body: bytes, context: "grpc.aio.ServicerContext[bytes, bytes]") -> bytes:
        (pem,) = context.auth_context()["x509_pem_cert"]
        try:
            response = await method(ssl.PEM_cert_to_DER_cert(pem.decode()), request_type.FromString(body))
        except DecodeError:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"this is no {request_type.__name__}")
        except RateLimitError as error:
            trailers = (("retry-after", str(math.ceil(error.retry_after))),)
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error), trailers)
        except KPError as error:
            status = _STATUS.get(type(error), grpc.StatusCode.INTERNAL)
            await context.abort(status, str(error)[:_MAX_DETAILS_LENGTH])
        except sqlite3.OperationalError as error:  # a full disk, say: the member should send it again later
            _log.error("cannot serve a %s: %s", request_type.__name__, error)
            await context.abort(
                grpc.StatusCode.UNAVAILABLE, "the coordinator cannot use its database just now"
            )
        return response.SerializeToString()

    return grpc.unary_unary_rpc_method_handler(handle)
