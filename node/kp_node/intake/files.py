"""What a file holds, whichever supported format each record has."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kp_node.intake.chat import trace_of
from kp_node.intake.exchange import is_chat_log
from kp_node.intake.folders import PassedOver
from kp_node.intake.otlp.files import is_otlp_document, is_otlp_protobuf
from kp_node.intake.records import Record, Rejection, records_in
from kp_node.intake.streams import Meter, name_of, opened
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_BAD_RUN, MAX_RECORD_BYTES, MIB
from kp_proto.units import JsonObject, Unit, parse_unit

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".pb", ".binpb"}
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"')
_NO_OBJECT = "a record should be a JSON object"
_UNKNOWN = "neither a chat log (it has no `messages` or `input`), a unit (no `@type`) nor OTLP spans"


@dataclass(frozen=True)
class Placed:
    unit: Unit
    file: str
    line: int
    size: int


@dataclass(frozen=True)
class Spans:
    """An OTLP request, as JSON or protobuf. Other files may hold more of its traces."""

    request: JsonObject | bytes
    file: str
    line: int


Found = Placed | Spans | Rejection


def unit_of(value: object) -> Unit:
    if not isinstance(value, dict):
        raise ValidationError.of(Issue("", _NO_OBJECT))
    if "@type" in value or "@context" in value:
        return parse_unit(value)
    if is_chat_log(value):
        return trace_of(value)
    if "role" in value:
        raise ValidationError.of(
            Issue("", 'a lone chat message; write a conversation as {"messages": [...]}')
        )
    raise ValidationError.of(Issue("", _UNKNOWN))


def read_units(path: Path, meter: Meter = int, *, named: bool = True) -> Iterator[Found | PassedOver]:
    """Something for each record, in order. A file that was not `named` is passed over if it is unrelated."""
    file = name_of(path)
    try:
        with opened(path, meter) as stream:
            if is_otlp_protobuf(head := stream.peek()):
                yield _protobuf(stream, file)
            elif named:
                yield from _found_in(stream, file)
            elif _SUFFIXES.intersection(map(str.lower, path.suffixes)) or _JSON_START.match(head):
                yield from _unless_unrelated(_found_in(stream, file), path)
            else:
                yield PassedOver(path)
    except ValidationError as error:
        yield Rejection.of(error, file, 0)


def _protobuf(stream: io.BufferedReader, file: str) -> Spans | Rejection:
    if len(body := stream.read(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
        return Rejection(
            file, 0, "", f"an OTLP request over {MAX_RECORD_BYTES // MIB} MiB; export smaller batches"
        )
    return Spans(body, file, 0)


def _found_in(stream: io.BufferedReader, file: str) -> Iterator[Found]:
    bad_run = 0
    for record in records_in(stream, file):
        yield (found := _convert(record) if isinstance(record, Record) else record)
        bad_run = bad_run + 1 if isinstance(found, Rejection) else 0
        if bad_run == MAX_BAD_RUN:
            yield Rejection(
                file, found.line, "", f"{MAX_BAD_RUN:,} bad records in a row; the rest is not read"
            )
            return


def _convert(record: Record) -> Found:
    if isinstance(record.value, dict) and is_otlp_document(record.value):
        return Spans(record.value, record.file, record.line)
    try:
        return Placed(unit_of(record.value), record.file, record.line, record.size)
    except ValidationError as error:
        return Rejection.of(error, record.file, record.line, record.nth)


def _unless_unrelated(records: Iterator[Found], path: Path) -> Iterator[Found | PassedOver]:
    """Sound JSON with no record of a known format is unrelated. Broken JSON may be a log, and is reported."""
    held: list[Found] = []
    for found in records:
        held.append(found)
        if not (isinstance(found, Rejection) and found.message.startswith((_NO_OBJECT, _UNKNOWN))):
            yield from held
            yield from records
            return
    yield PassedOver(path)
