"""The spans of an OTLP request in JSON, and of the dialects that Tempo and protobuf's own printer write."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kp_node.intake.json_text import JsonSyntaxError, has_too_many_values
from kp_node.intake.otlp.wire import (
    STATUS_ERROR,
    Attributes,
    RawSpan,
    Request,
    TooLargeError,
)
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_ATTRIBUTE_NESTING, MAX_REQUEST_VALUES

GROUP_KEYS = ("resourceSpans", "resource_spans", "batches")

_SCOPE_KEYS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError)


def read_json(body: bytes) -> Request:
    text = body.decode("utf-8-sig", errors="replace")
    if has_too_many_values(text):
        raise TooLargeError.over(f"{MAX_REQUEST_VALUES:,} values")
    # `json_text.decode` judges a document as a whole, and here a flaw must cost only the span that has it.
    try:
        document = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise JsonSyntaxError(error) from None
    except (RecursionError, ValueError):
        raise ValidationError("the JSON is nested too deeply, or holds an endless number") from None
    return read_document(document)


def read_document(document: object) -> Request:
    request = Request()
    for group_path, group in _elements(document, "", GROUP_KEYS):
        scopes = list(_elements(group, group_path, _SCOPE_KEYS))
        try:
            resource = _attributes((group.get("resource") or {}).get("attributes"))
        except _MALFORMED:
            resource = None
        for scope_path, scope in scopes:
            for path, span in _elements(scope, scope_path, ("spans",)):
                _add(request, path, span, resource, (group.get("resource"), scope.get("scope"), span))
    return request


def _elements(holder: object, path: str, keys: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if not isinstance(holder, dict):
        raise ValidationError.of(Issue(path, f"should be an object with {keys[0]}"))
    for key in keys:
        if (elements := holder.get(key)) is not None:
            place = f"{path}.{key}".lstrip(".")
            if not isinstance(elements, list):
                raise ValidationError.of(Issue(place, "should be a list"))
            yield from ((f"{place}.{index}", element) for index, element in enumerate(elements))


def _add(
    request: Request, path: str, span: Any, resource: Attributes | None, holders: tuple[Any, ...]
) -> None:
    trace_id = b""
    with suppress(*_MALFORMED):
        trace_id = _id(_either(span, "traceId", "trace_id"))
    if resource is None:
        request.reject(path, "the attributes of its resource are malformed", trace_id)
        return
    try:
        status = span.get("status") or {}
        raw = RawSpan(
            trace_id=trace_id,
            span_id=_id(_either(span, "spanId", "span_id")),
            parent_id=_id(_either(span, "parentSpanId", "parent_span_id")),
            name=_text(span.get("name") or ""),
            start=_time(_either(span, "startTimeUnixNano", "start_time_unix_nano")),
            end=_time(_either(span, "endTimeUnixNano", "end_time_unix_nano")),
            failed=status.get("code") in (STATUS_ERROR, "STATUS_CODE_ERROR"),
            status_message=_text(status.get("message") or ""),
            attributes=_attributes(span.get("attributes")),
            events=[
                (_text(event.get("name") or ""), _attributes(event.get("attributes")))
                for event in span.get("events") or ()
            ],
            resource=resource,
            dropped=any(
                int(_either(holder or {}, "droppedAttributesCount", "dropped_attributes_count") or 0)
                for holder in holders
            ),
        )
    except _MALFORMED:
        request.reject(path, "has a malformed id, time or attribute, or is nested too deeply", trace_id)
    else:
        request.add(path, raw)


def _either(holder: Any, name: str, proto_name: str) -> Any:
    return holder.get(name) or holder.get(proto_name)


def _id(text: Any) -> bytes:
    """Hex, as OTLP has it, or base64, whose padding tells it apart. Tempo drops leading zeros."""
    if not text:
        return b""
    if text.endswith("="):
        return base64.b64decode(text, validate=True)
    return bytes.fromhex(text.zfill(32 if len(text) > 16 else 16))


def _time(value: Any) -> int:
    if not 0 <= (nanoseconds := int(value or 0)) < 2**64:
        raise ValueError
    return nanoseconds


def _attributes(pairs: Any, depth: int = 0) -> Attributes:
    return {_text(pair["key"]): _value(pair.get("value"), depth) for pair in pairs or ()}


def _value(value: Any, depth: int) -> Any:
    if depth > MAX_ATTRIBUTE_NESTING:
        raise ValueError
    for kind, held in (value or {}).items():
        if held is None:
            continue
        match kind:
            case "stringValue" | "string_value" | "bytesValue" | "bytes_value":
                return _text(held)
            case "boolValue" | "bool_value":
                return held in (True, "true")
            case "intValue" | "int_value":
                return int(held)
            case "doubleValue" | "double_value":
                return float(held)
            case "arrayValue" | "array_value":
                return [_value(element, depth + 1) for element in held.get("values") or ()]
            case "kvlistValue" | "kvlist_value":
                return _attributes(held.get("values"), depth + 1)
    return None


def _text(text: str) -> str:
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")
