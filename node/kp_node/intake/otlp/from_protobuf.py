"""The spans of a binary OTLP request.

The stock classes refuse a whole request for one string that is not UTF-8 or one damaged span. These take
strings as bytes, and each span as bytes that are parsed by themselves.
"""

from contextlib import suppress
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import BytesValue
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from kp_node.intake.otlp.wire import STATUS_ERROR, Attributes, RawSpan, Request, TooLargeError
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_ATTRIBUTE_NESTING, MAX_REQUEST_VALUES

_PARSED_LATER = ("resource_spans", "scope_spans", "spans")
_SHORT = bytes(range(32))


def _lenient_classes(*names: str) -> list[Any]:
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            for kind in (message, *message.nested_type):
                for field in kind.field:
                    if field.type == field.TYPE_STRING or field.name in _PARSED_LATER:
                        field.type = field.TYPE_BYTES
                        field.ClearField("type_name")
        pool.Add(file)
    found = (pool.FindMessageTypeByName(f"{trace_pb2.DESCRIPTOR.package}.{name}") for name in names)
    return list(map(message_factory.GetMessageClass, found))


# TracesData has the same fields as a request.
_Traces, _Group, _Scope, _Span = _lenient_classes("TracesData", "ResourceSpans", "ScopeSpans", "Span")


def read_protobuf(body: bytes) -> Request:
    try:
        return _Reader().request(body)
    except DecodeError:
        raise ValidationError("not an OTLP ExportTraceServiceRequest in protobuf, or cut short") from None


class _Reader:
    def __init__(self) -> None:
        self._request = Request()
        self._values = 0

    def request(self, body: bytes) -> Request:
        for index, group in self._each(_Group, _Traces.FromString(body).resource_spans):
            resource = self._attributes(group.resource.attributes)
            for scope_index, scope in self._each(_Scope, group.scope_spans):
                dropped = group.resource.dropped_attributes_count or scope.scope.dropped_attributes_count
                for span_index, data in enumerate(scope.spans):
                    path = f"resourceSpans.{index}.scopeSpans.{scope_index}.spans.{span_index}"
                    self._add(path, data, resource, dropped)
        return self._request

    def _each(self, kind: Any, messages: Any) -> enumerate[Any]:
        self._spend(len(messages))
        return enumerate(map(kind.FromString, messages))

    def _add(self, path: str, data: bytes, resource: Attributes, dropped: int) -> None:
        # Parsing can take a hundred times a span's size. Each short value in it has a length under 32.
        if (
            len(data) > MAX_REQUEST_VALUES
            and len(data) - len(data.translate(None, _SHORT)) > MAX_REQUEST_VALUES
        ):
            raise TooLargeError.over(f"{MAX_REQUEST_VALUES:,} values")
        try:
            span = _Span.FromString(data)
            attributes = self._attributes(span.attributes)
            self._spend(len(span.events))
            events = [(_text(event.name), self._attributes(event.attributes)) for event in span.events]
        except DecodeError:
            first_field = BytesValue()  # which is the trace's id, and is kept if the damage comes after it
            with suppress(DecodeError):
                first_field.MergeFromString(data)
            self._request.reject(path, "damaged, or nested too deeply", first_field.value)
            return
        raw = RawSpan(
            trace_id=span.trace_id,
            span_id=span.span_id,
            parent_id=span.parent_span_id,
            name=_text(span.name),
            start=span.start_time_unix_nano,
            end=span.end_time_unix_nano,
            failed=span.status.code == STATUS_ERROR,
            status_message=_text(span.status.message),
            attributes=attributes,
            events=events,
            resource=resource,
            dropped=bool(dropped or span.dropped_attributes_count),
        )
        self._request.add(path, raw)

    def _attributes(self, pairs: Any, depth: int = 0) -> Attributes:
        self._spend(len(pairs))
        return {
            _text(pair.key): _text(text)
            if (text := pair.value.string_value)
            else self._value(pair.value, depth)
            for pair in pairs
        }

    def _value(self, value: Any, depth: int) -> Any:
        if depth > MAX_ATTRIBUTE_NESTING:
            raise DecodeError
        kind = value.WhichOneof("value")
        if kind == "kvlist_value":
            return self._attributes(value.kvlist_value.values, depth + 1)
        if kind == "array_value":
            self._spend(len(value.array_value.values))
            return [self._value(element, depth + 1) for element in value.array_value.values]
        found = kind and getattr(value, kind)
        return _text(found) if isinstance(found, bytes) else found

    def _spend(self, values: int) -> None:
        self._values += values
        if self._values > MAX_REQUEST_VALUES:
            raise TooLargeError.over(f"{MAX_REQUEST_VALUES:,} values")


def _text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "\ufffd")
