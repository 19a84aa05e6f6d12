"""What a file holds, whichever supported format each record has.

Reading touches no store, and everything that it gives can be pickled, so another process may do it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kp_node.intake.chat import trace_of
from kp_node.intake.conversation import is_message
from kp_node.intake.exchange import is_chat_log
from kp_node.intake.formats import UNKNOWN, format_of, is_unit
from kp_node.intake.otlp.files import is_otlp_protobuf
from kp_node.intake.otlp.from_protobuf import read_protobuf
from kp_node.intake.otlp.wire import Request
from kp_node.intake.records import JsonRecord, LineReader, Rejection, records_in
from kp_node.intake.sessions.session import Session
from kp_node.intake.streams import Stream, name_of, opened
from kp_node.intake.traces import Entry
from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import KIB, MAX_BAD_RUN, MAX_RECORD_BYTES, MAX_SESSION_PART_BYTES, MIB
from kp_proto.units import Unit, parse_unit

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".pb", ".binpb"}
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"')
_PAGES = ("data", "runs", "spans", "traces")
_LONE_MESSAGE = 'a lone chat message; write a conversation as a list, or as {"messages": [...]}'

Meter = Callable[[int], object]


@dataclass(frozen=True)
class Placed:
    entry: Entry
    file: str
    line: int
    size: int


@dataclass(frozen=True)
class Spans:
    """Other records and files may hold more of their traces."""

    request: Request
    file: str
    line: int
    size: int


@dataclass(frozen=True)
class UnknownFile:
    """A file in which nothing is of a known format."""

    file: str
    line: int = 0
    cause: str = UNKNOWN


Found = Placed | Spans | Rejection | UnknownFile


def unit_of(value: object) -> Unit:
    """The unit that one record stands for, where there is no file around it."""
    if is_conversation(value):
        return trace_of({"messages": value})
    if not isinstance(value, dict):
        raise ValidationError.of(Issue("", "a record should be a JSON object"))
    if is_unit(value):
        return parse_unit(value)
    if is_chat_log(value):
        return trace_of(value)
    unknown = "neither a chat log (it has no `messages`, `input` or `contents`) nor a unit (no `@type`)"
    raise ValidationError.of(Issue("", _LONE_MESSAGE if is_message(value) else unknown))


def is_conversation(value: object) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


class FileReader:
    """Gives each record of one file to the reader of its format. More may come after `finish`."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.session: Session | None = None
        self._knows_file = False
        self.is_damaged = False
        # Whether these are faults, a session's bookkeeping or all that the file has, only the rest can tell.
        self._unknown: list[Rejection] = []

    def read(self, records: Iterable[JsonRecord | Rejection]) -> Iterator[Found]:
        bad_run = 0
        for record in records:
            found: list[Found] = [record] if isinstance(record, Rejection) else list(self._read(record))
            is_bad = len(found) == 1 and isinstance(found[0], Rejection)
            self.is_damaged |= is_bad
            if found:
                self._knows_file = True
                yield from self._unknown
                self._unknown.clear()
                yield from found
            bad_run = bad_run + 1 if is_bad else 0
            if bad_run + len(self._unknown) >= MAX_BAD_RUN:
                if self._knows_file:
                    cause = f"{MAX_BAD_RUN:,} bad records in a row; the rest is not read"
                    yield Rejection(self.file, record.line, "", cause)
                return

    def finish(self) -> Iterator[Found]:
        """What waits for the end of the file: the traces of a session, and records of no known format."""
        unknown, self._unknown = self._unknown, []
        if self._knows_file:
            yield from unknown
        elif unknown:
            yield UnknownFile(self.file, unknown[0].line, unknown[0].message)
        if self.session:
            self.session.is_damaged = self.is_damaged
            try:
                for entry in self.session.entries():
                    yield Placed(entry, self.file, 0, MAX_SESSION_PART_BYTES // 4)
            except ValidationError as error:
                yield Rejection.of(error, self.file, 0)

    def _read(self, record: JsonRecord) -> Iterator[Found]:
        value = {"messages": record.value} if is_conversation(record.value) else record.value
        known = format_of(value)
        try:
            if not isinstance(value, dict) or not (known or self.session):
                yield from self._read_unknown(record)
            elif known and known.read:
                read = known.read(value)
                if isinstance(read, Request):
                    yield Spans(read, self.file, record.line, record.size)
                else:
                    yield from (Placed(entry, self.file, record.line, record.size) for entry in read)
            else:
                if known and known.session and not self._continues(known.session, value):
                    self._unknown.clear()
                    yield from self.finish()
                    self.session, self._knows_file = known.session(), True
                if self.session:
                    self.session.add(value, record.size)
        except ValidationError as error:
            yield Rejection.of(error, self.file, record.line, record.nth)

    def _continues(self, kind: type[Session], record: dict[str, object]) -> bool:
        return isinstance(self.session, kind) and not self.session.ends_before(record)

    def _read_unknown(self, record: JsonRecord) -> Iterator[Found]:
        """It may be a list of records, or a page of an API's answer that holds one."""
        value = record.value
        for listed in map(value.get, _PAGES) if isinstance(value, dict) else [value]:
            if isinstance(listed, list) and listed and (format_of(listed[0]) or is_conversation(listed[0])):
                for nth, each in enumerate(listed, 1):
                    yield from self._read(
                        JsonRecord(each, self.file, record.line, record.size // len(listed), nth)
                    )
                return
        cause = ValidationError(_LONE_MESSAGE if is_message(value) else UNKNOWN)
        self._unknown.append(Rejection.of(cause, self.file, record.line, record.nth))


def read_units(
    path: Path, meter: Meter = int, *, named: bool = True, read_lines: LineReader | None = None
) -> Iterator[Found]:
    """Something for each record. Of a file that was not `named`, only what looks like JSON is parsed.

    `meter` is told how many more bytes of the file have been read.
    """
    reader, done = FileReader(name_of(path)), 0
    parse = named or not _SUFFIXES.isdisjoint(map(str.lower, path.suffixes))
    try:
        with opened(path) as (stream, file):
            for found in _found_in(stream, reader, read_lines, parse=parse):
                if meter is not int and file.seekable():
                    meter(file.tell() - done)
                    done = file.tell()
                yield found
            meter(file.tell() - done if file.seekable() else 0)
    except ValidationError as error:
        yield from reader.read([Rejection.of(error, reader.file, 0)])
    yield from reader.finish()


def _found_in(
    stream: Stream, reader: FileReader, read_lines: LineReader | None, *, parse: bool
) -> Iterator[Found]:
    if is_otlp_protobuf(head := stream.peek(KIB)):
        if len(body := stream.read(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
            raise ValidationError(
                f"an OTLP request over {MAX_RECORD_BYTES // MIB} MiB; export smaller batches"
            )
        yield Spans(read_protobuf(body), reader.file, 0, len(body))
    elif parse or _JSON_START.match(head):
        yield from reader.read(records_in(stream, reader.file, read_lines))
    else:
        yield UnknownFile(reader.file)
