"""Keeping up with files as they grow. Of JSON Lines, only the new lines are read."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kp_node.ingest.loading import Load
from kp_node.intake.files import FileReader, Found, read_units
from kp_node.intake.folders import Source, sources_of
from kp_node.intake.records import Rejection, json_lines, lines_of
from kp_node.intake.streams import opened
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_OPEN_SESSIONS, MAX_RECORD_BYTES

POLL_SECONDS = 0.5

_LINE_SUFFIXES = (".jsonl", ".ndjson")
_MARK_BYTES = 256
_PATIENT_POLLS = 20  # how long spans wait for the rest of their trace while files keep changing


class _Tail:
    """How far a file of lines has been read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._restart()

    def _restart(self) -> None:
        self.reader = FileReader(str(self._path))
        self._offset = self._lines = 0
        self._mark = b""  # the last bytes that were read, by which a file that was rewritten is known

    def read(self, *, is_quiet: bool) -> Iterator[Found]:
        session = self.reader.session
        before = self._restrictions()
        yield from self._read_lines(is_quiet)
        if session and before != self._restrictions():
            # They apply to the whole session, whose earlier traces are no longer in memory.
            self._restart()
            yield from self._read_lines(is_quiet)
        session = self.reader.session
        # A trace that is stored with no skill stays private, and the first reply is where a skill is loaded.
        if is_quiet or not session or session.skills or session.is_under_way:
            yield from self.reader.finish()

    def _restrictions(self) -> object:
        return self.reader.is_damaged, self.reader.session and len(self.reader.session.skills)

    def _read_lines(self, is_quiet: bool) -> Iterator[Found]:
        try:
            with opened(self._path) as (_, file):
                file.seek(self._offset - len(self._mark))
                if file.read(len(self._mark)) != self._mark:
                    self._restart()
                file.seek(self._offset)
                lines = self._whole(lines_of(file), is_quiet)
                yield from self.reader.read(json_lines(lines, self.reader.file, self._lines + 1))
        except ValidationError as error:
            yield Rejection.of(error, self.reader.file, 0)

    def _whole(self, chunks: Iterator[bytes], is_quiet: bool) -> Iterator[bytes]:
        """A last line with no line break is still being written, unless it is JSON already."""
        for chunk in chunks:
            is_ended = chunk.endswith(b"\n")
            if not is_ended and len(chunk) <= MAX_RECORD_BYTES and not (is_quiet and _is_json(chunk)):
                return
            self._offset += len(chunk)
            self._lines += is_ended
            self._mark = (self._mark + chunk[-_MARK_BYTES:])[-_MARK_BYTES:]
            yield chunk


def _is_json(line: bytes) -> bool:
    return not any(isinstance(record, Rejection) for record in json_lines(iter([line]), ""))


@dataclass
class _Seen:
    state: tuple[int, int, int]
    is_settled: bool = False


class Follower:
    def __init__(self, load: Load, paths: Sequence[Path]) -> None:
        self._load, self._paths = load, paths
        self._seen: dict[Path, _Seen] = {}
        self._tails: dict[Path, _Tail] = {}  # the most recently read last
        self._busy_polls = 0

    def poll(self) -> None:
        """Read each file that has changed, and once more when it has stopped changing."""
        sources = [source for source in sources_of(self._paths) if isinstance(source, Source)]
        was_read = [self._visit(source) for source in sources]
        self._seen = {source.path: self._seen[source.path] for source in sources if source.path in self._seen}
        if any(was_read):
            self._busy_polls += 1
            is_calm = all(seen.is_settled for seen in self._seen.values())
            self._load.finish(assemble=is_calm or self._busy_polls % _PATIENT_POLLS == 0)

    def _visit(self, source: Source) -> bool:
        try:
            status = source.path.stat()
        except OSError:
            return False
        state = (status.st_ino, status.st_size, status.st_mtime_ns)
        seen = self._seen.get(source.path)
        if seen and seen.state == state and seen.is_settled:
            return False
        is_quiet = seen.state == state if seen else time.time() - status.st_mtime > 2 * POLL_SECONDS
        self._seen[source.path] = _Seen(state, is_quiet)
        if source.path.suffix.lower() in _LINE_SUFFIXES:
            self._load.take(source, self._tail(source.path).read(is_quiet=is_quiet))
        elif is_quiet:  # half a document is no JSON
            self._load.take(source, read_units(source.path, named=source.named))
        return True

    def _tail(self, path: Path) -> _Tail:
        """A file that has dropped out is read from its start when it next changes."""
        tail = self._tails.pop(path) if path in self._tails else _Tail(path)
        self._tails[path] = tail
        if len(self._tails) > MAX_OPEN_SESSIONS:
            del self._tails[next(iter(self._tails))]
        return tail
