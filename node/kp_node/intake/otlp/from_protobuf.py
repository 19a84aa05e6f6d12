"""The spans of a binary OTLP request.

The stock parser refuses a whole request for one string that is not UTF-8, and builds whatever it is sent. So
the envelope is walked here, and each span is parsed by itself, with its strings taken as bytes.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from kp_node.intake.otlp.wire import STATUS_ERROR, Attributes, RawSpan, Request, TooLargeError
from kp_proto.errors import ValidationError
from kp_proto.limits import KIB, MAX_ATTRIBUTE_NESTING, MAX_NESTING, MAX_REQUEST_VALUES

_RESOURCE_SPANS = _RESOURCE = _TRACE_ID = 1
_SCOPE_SPANS = _SPANS = 2
_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
# Parsing can take a hundred times a message's size in memory, so the values of a large one are counted first.
_COUNTED_FROM = 256 * KIB


def _lenient_classes(*names: str) -> list[Any]:
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            for kind in (message, *message.nested_type):
                for field in kind.field:
                    if field.type == field.TYPE_STRING:
                        field.type = field.TYPE_BYTES
        pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


_Span, _Resource = _lenient_classes(
    trace_pb2.Span.DESCRIPTOR.full_name, resource_pb2.Resource.DESCRIPTOR.full_name
)


def read_protobuf(body: bytes) -> Request:
    try:
        return _Reader().request(memoryview(body))
    except DecodeError:
        raise ValidationError("not an OTLP ExportTraceServiceRequest in protobuf, or cut short") from None


class _Reader:
    def __init__(self) -> None:
        self._request = Request()
        self._values = 0

    def request(self, body: memoryview) -> Request:
        for index, group in enumerate(self._repeated(body, _RESOURCE_SPANS)):
            resource: Attributes = {}
            for data in self._repeated(group, _RESOURCE):
                resource |= self._attributes(self._parse(_Resource, data).attributes)
            for scope_index, scope in enumerate(self._repeated(group, _SCOPE_SPANS)):
                for span_index, data in enumerate(self._repeated(scope, _SPANS)):
                    path = f"resourceSpans.{index}.scopeSpans.{scope_index}.spans.{span_index}"
                    self._add(path, data, resource)
        return self._request

    def _add(self, path: str, data: memoryview, resource: Attributes) -> None:
        try:
            span = self._parse(_Span, data)
            attributes = self._attributes(span.attributes)
            self._spend(len(span.events))
            events = [(_text(event.name), self._attributes(event.attributes)) for event in span.events]
        except DecodeError:
            trace_id = b""
            with suppress(DecodeError):
                trace_id = bytes(next(self._repeated(data, _TRACE_ID), b""))
            self._request.reject(path, "damaged, or nested too deeply", trace_id)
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
        )
        self._request.add(path, raw)

    def _parse(self, kind: Any, data: memoryview) -> Any:
        if len(data) > _COUNTED_FROM:
            self._count(kind.DESCRIPTOR, data, MAX_NESTING)
        return kind.FromString(bytes(data))

    def _count(self, descriptor: Any, data: memoryview, depth: int) -> None:
        if not depth:
            raise DecodeError
        for number, payload in self._fields(data):
            if (field := descriptor.fields_by_number.get(number)) and field.message_type:
                self._count(field.message_type, payload, depth - 1)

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

    def _repeated(self, data: memoryview, wanted: int) -> Iterator[memoryview]:
        return (payload for number, payload in self._fields(data) if number == wanted)

    def _fields(self, data: memoryview) -> Iterator[tuple[int, memoryview]]:
        """The length-delimited fields of a message, by number."""
        position = 0
        while position < len(data):
            self._spend(4)  # a field walked here takes several times as long as one that the parser reads
            tag, position = _varint(data, position)
            if tag & 7 == _DELIMITED:
                length, start = _varint(data, position)
                if (position := start + length) <= len(data):
                    yield tag >> 3, data[start:position]
            elif tag & 7 == _VARINT:
                _, position = _varint(data, position)
            else:
                position += _FIXED_WIDTHS.get(tag & 7, len(data))
            if position > len(data) or tag < 8:
                raise DecodeError

    def _spend(self, values: int) -> None:
        self._values += values
        if self._values > MAX_REQUEST_VALUES:
            raise TooLargeError.over(f"{MAX_REQUEST_VALUES:,} values")


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    raise DecodeError


def _text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "\ufffd")
