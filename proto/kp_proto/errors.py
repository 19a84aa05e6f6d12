"""The KnowledgePulse errors. Each message gives the cause, the place and, where there is one, the remedy."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

import pydantic


class KPError(Exception):
    """The base of every error that a person is meant to read."""

    code: ClassVar[str] = "KP_ERROR"


@dataclass(frozen=True)
class Issue:
    """What is wrong with one field, named by its dotted path."""

    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class ValidationError(KPError):
    code = "VALIDATION_ERROR"

    def __init__(self, message: str, issues: Iterable[Issue] = ()) -> None:
        super().__init__(message)
        self.issues = list(issues)

    @classmethod
    def of(cls, *issues: Issue) -> Self:
        return cls("; ".join(map(str, issues)), issues)

    @classmethod
    def from_pydantic(cls, error: pydantic.ValidationError) -> Self:
        """Name the fields and leave out their values, which may be customer data."""
        return cls.of(*(Issue(".".join(map(str, found["loc"])), found["msg"]) for found in error.errors()))


class TooLargeError(ValidationError):
    code = "TOO_LARGE"


class SanitizationError(KPError):
    code = "SANITIZATION_ERROR"

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class AuthenticationError(KPError):
    code = "AUTHENTICATION_ERROR"


class RateLimitError(KPError):
    code = "RATE_LIMIT_ERROR"

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class NotFoundError(KPError):
    code = "NOT_FOUND"


class ProtocolError(KPError):
    """The other side broke a rule of the federation protocol."""

    code = "PROTOCOL_ERROR"


class UnreachableError(KPError):
    """The other side did not answer. Unlike a ProtocolError, it is worth trying again."""

    code = "UNREACHABLE"


class ForbiddenError(KPError):
    """The caller may not do this, or the message may not leave."""

    code = "FORBIDDEN"


class ConflictError(KPError):
    """The request is well formed, but does not fit things as they stand."""

    code = "CONFLICT"


class PortError(KPError):
    """A daemon cannot listen where its settings say."""

    code = "PORT_ERROR"
