"""What the two encodings of an OTLP request have in common: their limits, and what is read from them."""

import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from kp_proto import errors
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import (
    MAX_REQUEST_BYTES,
    MAX_REQUEST_SPANS,
    MAX_REQUEST_VALUES,
    MIB,
)

STATUS_ERROR = 2
Attributes = dict[str, Any]
Event = tuple[str, Attributes]

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_MAX_GZIP_MEMBERS = 64


class TooLargeError(errors.TooLargeError):
    @classmethod
    def over(cls, limit: str = f"{MAX_REQUEST_BYTES // MIB} MiB") -> Self:
        return cls(f"the request holds more than {limit}: lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE")


class RawSpan(NamedTuple):
    """A span as it was sent. Its text is valid Unicode without NUL."""

    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    name: str
    start: int
    end: int
    failed: bool
    status_message: str
    attributes: Attributes
    events: list[Event]
    resource: Attributes


@dataclass
class Request:
    spans: list[RawSpan] = field(default_factory=list)
    issues: list[Issue] = field(default_factory=list)
    """One for each span that was left out."""
    damaged: set[bytes] = field(default_factory=set)
    """The traces that lost a span, which may have been the one that asked for privacy."""

    def add(self, path: str, span: RawSpan) -> None:
        if len(span.trace_id) != 16 or not any(span.trace_id):
            self.reject(f"{path}.traceId", "should be 16 bytes, not all zero")
        elif len(span.span_id) != 8 or not any(span.span_id):
            self.reject(f"{path}.spanId", "should be 8 bytes, not all zero", span.trace_id)
        else:
            self.spans.append(span)
            self._verify_count()

    def reject(self, path: str, message: str, trace_id: bytes = b"") -> None:
        self.issues.append(Issue(path, message))
        if len(trace_id) == 16:
            self.damaged.add(trace_id)
        self._verify_count()

    def _verify_count(self) -> None:
        if len(self.spans) + len(self.issues) > MAX_REQUEST_SPANS:
            raise TooLargeError.over(f"{MAX_REQUEST_SPANS:,} spans")


def has_too_many_values(json_text: str) -> bool:
    """Judged before parsing, which takes twenty times the size of a text such as `[[],[],[]]`."""
    return len(json_text) > MAX_REQUEST_VALUES and sum(map(json_text.count, "{[,")) > MAX_REQUEST_VALUES


def inflate(body: bytes) -> bytes:
    """Undo gzip or deflate, stopping as soon as the result passes the limit."""
    parts: list[bytes] = []
    room = MAX_REQUEST_BYTES
    while body:
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            parts.append(inflater.decompress(body, room + 1))
        except zlib.error:
            raise ValidationError("the body is not valid gzip") from None
        if (room := room - len(parts[-1])) < 0:
            raise TooLargeError.over()
        if not inflater.eof or len(parts) > _MAX_GZIP_MEMBERS:
            raise ValidationError("the gzip body is cut short, or in too many pieces")
        body = inflater.unused_data
    return b"".join(parts)
