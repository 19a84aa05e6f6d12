"""The API's refusals, as `{error, code, issues?}`. None repeats what was sent."""

import logging
import math
import sqlite3
from dataclasses import asdict
from typing import Any

from starlette.responses import JSONResponse

from kp_node.base.failures import describe_failure
from kp_node.skills.inbox import InboxFullError
from kp_proto.errors import (
    AuthenticationError,
    ConflictError,
    ForbiddenError,
    KPError,
    NotFoundError,
    RateLimitError,
    SanitizationError,
    ValidationError,
)
from kp_proto.limits import MAX_ISSUES

log = logging.getLogger(__name__)


class TooLargeError(KPError):
    code = "TOO_LARGE"


class ForeignHostError(KPError):
    code = "FOREIGN_HOST"


class WrongMethodError(KPError):
    code = "METHOD_NOT_ALLOWED"


class UnavailableError(KPError):
    """Nothing is wrong with what was sent, so it is worth sending again."""

    code = "UNAVAILABLE"


_STATUSES: dict[type[KPError], int] = {
    ValidationError: 400,
    SanitizationError: 400,
    AuthenticationError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    WrongMethodError: 405,
    ConflictError: 409,
    InboxFullError: 409,
    TooLargeError: 413,
    ForeignHostError: 421,
    RateLimitError: 429,
    UnavailableError: 503,
}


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
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    body = error_body(error)
    response = JSONResponse(body, status)
    if status in (429, 503):
        response.headers["Retry-After"] = str(body.get("retry_after", 1))
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
