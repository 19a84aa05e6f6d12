"""Loading a long JSON Lines file on several cores.

Each worker is a process that parses and prepares a batch of lines, and then stores them itself when its turn
comes, since sending a trace between processes costs nearly as much as parsing it. Turns follow the file's
order, so the result is that of one process. A batch that holds anything but plain units is given back.
"""

import multiprocessing
import signal
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from multiprocessing.connection import Connection
from typing import Any, Protocol

from kp_node.home import Home
from kp_node.ingest import arrivals
from kp_node.ingest.arrivals import Result
from kp_node.intake.files import FileReader, Found, Placed
from kp_node.intake.records import JsonRecord, Rejection, json_lines
from kp_node.store.batches import Pace
from kp_proto.errors import KPError
from kp_proto.limits import MAX_RECORD_BYTES, MIB
from kp_runtime.sqlite import sqlite3

_LINES, _BYTES = 400, 4 * MIB
_WORK_SECONDS = 1.5

Records = Iterator[JsonRecord | Rejection]


class Loader(Protocol):
    @property
    def is_reading_plain_units(self) -> bool: ...

    def commit(self) -> None: ...

    def note_stored(self, file: str, results: list[tuple[int, Result]]) -> None: ...


@dataclass(frozen=True)
class _Batch:
    lines: list[bytes]
    file: str
    first_line: int

    def records(self) -> Records:
        return json_lines(iter(self.lines), self.file, self.first_line)


def is_plain(found: Found | None) -> bool:
    """Whether it is a unit that needs nothing from the rest of its file."""
    return isinstance(found, Placed) and not (
        found.entry.revises or found.entry.session or found.entry.skills
    )


class Workers:
    """They are forked when first needed. No other thread of this process may have the database open."""

    def __init__(self, home: Home, skill: str | None, loader: Loader, count: int) -> None:
        self._home, self._skill, self._loader, self._count = home, skill, loader, count
        self._processes: list[multiprocessing.process.BaseProcess] = []
        self._idle: list[Connection] = []
        self._busy: deque[tuple[Connection, _Batch]] = deque()
        self._storing: tuple[Connection, _Batch] | None = None
        self._pace = Pace(_WORK_SECONDS)

    def read_lines(self, lines: Iterator[bytes], file: str) -> Records:
        """Stands in for `json_lines`, and yields the records of the lines that no worker stored."""
        try:
            for batch, is_odd in _batches(lines, file):
                if is_odd:
                    yield from self._drain()
                    yield from json_lines(chain(batch.lines, lines), file, batch.first_line)
                    return
                if batch.first_line > 1 and self._loader.is_reading_plain_units:
                    yield from self._hand_out(batch)
                else:
                    yield from self._drain()
                    yield from batch.records()
        except _StreamError as broken:
            yield from self._drain()
            yield from broken.batch.records()
            raise broken.cause from None
        yield from self._drain()

    def close(self) -> None:
        """After an interruption, a transaction that has begun is still waited for and counted."""
        if self._storing:
            with suppress(KPError, OSError, sqlite3.Error):
                self._collect()
        for pipe in (*self._idle, *(pipe for pipe, _ in self._busy)):
            pipe.close()
        for process in self._processes:
            process.kill()
            process.join()

    def _hand_out(self, batch: _Batch) -> Records:
        if not self._processes:
            self._start()
        if not self._idle:
            yield from self._take_turn()
        pipe = self._idle.pop()
        self._busy.append((pipe, batch))
        pipe.send(batch)

    def _drain(self) -> Records:
        while self._busy:
            yield from self._take_turn()

    def _take_turn(self) -> Records:
        pipe, batch = self._busy.popleft()
        self._idle.append(pipe)
        if not _receive(pipe):
            yield from batch.records()
            return
        self._loader.commit()
        with self._pace.step():
            pipe.send(None)
            self._storing = pipe, batch
            self._collect()

    def _collect(self) -> None:
        assert self._storing
        pipe, batch = self._storing
        pipe.poll(None)
        self._storing = None
        self._loader.note_stored(batch.file, _receive(pipe))

    def _start(self) -> None:
        self._home.db.close()  # SQLite's locks would be confused by a connection that crossed a fork
        context = multiprocessing.get_context("fork")
        for _ in range(self._count):
            ours, theirs = context.Pipe()
            self._idle.append(ours)
            process = context.Process(target=self._work, args=(theirs,), daemon=True)
            process.start()
            self._processes.append(process)
            theirs.close()

    def _work(self, pipe: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for inherited in self._idle:  # or the pipe would stay open when the parent is killed
            inherited.close()
        with suppress(EOFError, ConnectionError):
            while True:
                batch = pipe.recv()
                try:
                    self._load(batch, pipe)
                except (KPError, OSError, sqlite3.Error) as error:
                    pipe.send(KPError(str(error)))

    def _load(self, batch: _Batch, pipe: Connection) -> None:
        reader = FileReader(batch.file)
        found = [*reader.read(batch.records()), *reader.finish()]
        placed = [each for each in found if isinstance(each, Placed)]
        if reader.session or not all(map(is_plain, found)):
            pipe.send(False)
            return
        prepared = arrivals.prepare(self._home, [each.entry.unit for each in placed], self._skill)
        pipe.send(True)
        pipe.recv()
        results = arrivals.store(self._home, prepared)
        pipe.send([(each.line, result) for each, result in zip(placed, results, strict=True)])


def _receive(pipe: Connection) -> Any:
    try:
        answer = pipe.recv()
    except (EOFError, ConnectionError):
        raise KPError("a loading process ended: what was stored is kept, so run this again") from None
    if isinstance(answer, KPError):
        raise answer
    return answer


class _StreamError(Exception):
    """The file broke off, as a cut gzip does, after the lines of `batch`."""

    def __init__(self, batch: _Batch, cause: Exception) -> None:
        self.batch, self.cause = batch, cause


def _batches(lines: Iterator[bytes], file: str) -> Iterator[tuple[_Batch, bool]]:
    """A batch is odd if it has an endless line or only blank ones, which `json_lines` must follow on."""
    batch, size = _Batch([], file, 1), 0
    try:
        for line in lines:
            batch.lines.append(line)
            size += len(line)
            if len(batch.lines) == _LINES or size >= _BYTES:
                yield batch, len(line) > MAX_RECORD_BYTES or not any(map(bytes.strip, batch.lines))
                batch, size = _Batch([], file, batch.first_line + len(batch.lines)), 0
    except Exception as error:
        raise _StreamError(batch, error) from None
    yield batch, not batch.lines
