"""The API's refusals, and their statuses over HTTP and gRPC. None repeats what was sent."""

import logging
import math
from dataclasses import asdict
from typing import Any, NamedTuple

from google.rpc import code_pb2
from starlette.responses import JSONResponse

from kp_node.base.failures import describe_failure
from kp_node.boundary.anchor import StoppedError
from kp_node.skills.inbox import InboxFullError
from kp_proto.errors import (
    AuthenticationError,
    ConflictError,
    ForbiddenError,
    KPError,
    NotFoundError,
    ProtocolError,
    RateLimitError,
    SanitizationError,
    TooLargeError,
    UnreachableError,
    ValidationError,
)
from kp_proto.limits import MAX_ISSUES
from kp_runtime.sqlite import sqlite3

log = logging.getLogger(__name__)

RETRY_SECONDS = 1


class UnsupportedError(ValidationError):
    """The body is in an encoding that the call does not take."""


class ForeignHostError(KPError):
    code = "FOREIGN_HOST"


class WrongMethodError(KPError):
    code = "METHOD_NOT_ALLOWED"


class UnavailableError(KPError):
    """Nothing is wrong with what was sent, so it is worth sending again."""

    code = "UNAVAILABLE"


class Status(NamedTuple):
    http: int
    grpc: int


_STATUSES: dict[type, Status] = {
    ValidationError: Status(400, code_pb2.INVALID_ARGUMENT),
    SanitizationError: Status(400, code_pb2.INVALID_ARGUMENT),
    AuthenticationError: Status(401, code_pb2.UNAUTHENTICATED),
    ForbiddenError: Status(403, code_pb2.PERMISSION_DENIED),
    NotFoundError: Status(404, code_pb2.NOT_FOUND),
    WrongMethodError: Status(405, code_pb2.UNIMPLEMENTED),
    ConflictError: Status(409, code_pb2.ABORTED),
    InboxFullError: Status(409, code_pb2.ABORTED),
    StoppedError: Status(409, code_pb2.FAILED_PRECONDITION),
    TooLargeError: Status(413, code_pb2.RESOURCE_EXHAUSTED),
    UnsupportedError: Status(415, code_pb2.INVALID_ARGUMENT),
    ForeignHostError: Status(421, code_pb2.PERMISSION_DENIED),
    RateLimitError: Status(429, code_pb2.UNAVAILABLE),
    ProtocolError: Status(502, code_pb2.UNAVAILABLE),
    UnreachableError: Status(503, code_pb2.UNAVAILABLE),
    UnavailableError: Status(503, code_pb2.UNAVAILABLE),
    KPError: Status(500, code_pb2.INTERNAL),
}


def status_of(error: KPError) -> Status:
    return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)


def headers_of(error: KPError) -> dict[str, str]:
    if isinstance(error, RateLimitError | UnavailableError):
        return {"Retry-After": str(math.ceil(getattr(error, "retry_after", RETRY_SECONDS)))}
    return {"WWW-Authenticate": "Bearer"} if isinstance(error, AuthenticationError) else {}


def presentable(error: Exception) -> KPError:
    """What the caller may be told. Anything else goes to the log."""
    if isinstance(error, KPError):
        return error
    log.error("api: %s", describe_failure(error))
    if isinstance(error, OSError | sqlite3.OperationalError):
        return UnavailableError("the node cannot use its storage just now; its log has the cause")
    return KPError("the node failed on this request; its log has the place")


def error_body(error: KPError) -> dict[str, Any]:
    body: dict[str, Any] = {"error": str(error), "code": error.code}
    if isinstance(error, ValidationError):
        body["issues"] = [asdict(issue) for issue in error.issues[:MAX_ISSUES]]
        if (more := len(error.issues) - MAX_ISSUES) > 0:
            body["error"] = f"{ValidationError.of(*error.issues[:MAX_ISSUES])}; and {more} more"
    if isinstance(error, RateLimitError):
        body["retry_after"] = math.ceil(error.retry_after)
    return body


def error_response(failure: Exception) -> JSONResponse:
    error = presentable(failure)
    return JSONResponse(error_body(error), status_of(error).http, headers_of(error))
