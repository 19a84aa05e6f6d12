"""What the two encodings of an OTLP request have in common: their limits, and what is read from them."""

import gzip
import io
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from kp_node.intake.streams import GZIP_MARK
from kp_proto import errors
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import (
    MAX_REQUEST_BYTES,
    MAX_REQUEST_SPANS,
    MIB,
)

STATUS_ERROR = 2
Attributes = dict[str, Any]
Event = tuple[str, Attributes]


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
    dropped: bool = False
    """Whether the sender dropped attributes of the span, its scope or its resource."""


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


def inflate(body: bytes) -> bytes:
    """Undo gzip or deflate, stopping as soon as the result passes the limit."""
    try:
        if body.startswith(GZIP_MARK):
            content = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST_BYTES + 1)
        else:
            inflater = zlib.decompressobj()
            content = inflater.decompress(body, MAX_REQUEST_BYTES + 1)
            if body and not inflater.eof and len(content) <= MAX_REQUEST_BYTES:
                raise EOFError
    except EOFError:
        raise ValidationError("the gzip body is cut short") from None
    except (gzip.BadGzipFile, zlib.error):
        raise ValidationError("the body is not valid gzip") from None
    if len(content) > MAX_REQUEST_BYTES:
        raise TooLargeError.over()
    return content
