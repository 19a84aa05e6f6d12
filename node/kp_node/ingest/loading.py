"""Loading files into the store. A bad record or file is reported, and costs no other."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from kp_node.home import Home
from kp_node.ingest import arrivals
from kp_node.ingest.arrivals import Result
from kp_node.ingest.assembly import SpanImport
from kp_node.ingest.workers import Workers, is_plain
from kp_node.intake.files import Found, Meter, Placed, Spans, UnknownFile, read_units
from kp_node.intake.folders import PassedOver, Source, sources_of
from kp_node.intake.otlp.span import unknown_spans
from kp_node.intake.otlp.wire import Request
from kp_node.intake.records import Rejection
from kp_node.intake.streams import name_of
from kp_node.store import loads, unread
from kp_proto.clock import timestamp
from kp_proto.limits import MIB
from kp_proto.units import ReasoningTrace

# One transaction: short enough that a cycle or an agent never waits long for the lock.
_BATCH_UNITS = 200
_BATCH_SPANS = 2000
_BATCH_BYTES = 8 * MIB
_ID_IS_TAKEN = "a different unit is stored under this id"

Report = Callable[[Rejection], None]


@dataclass
class Counts:
    stored: int = 0
    duplicates: int = 0
    rejected: int = 0


def ingest(home: Home, paths: Iterable[Path], skill: str | None, report: Report) -> Counts:
    load = Load(home, skill, report)
    load.read(sources_of(paths))
    return load.counts


class Load:
    """One run of `ingest`. Its counts follow what is committed, so they still hold after an interruption."""

    def __init__(self, home: Home, skill: str | None, report: Report) -> None:
        self.counts = Counts()
        self.passed_over: list[Path] = []
        self.unknown_files: dict[str, None] = {}
        self.unknown_spans: Counter[str] = Counter()
        self.missing_skills: set[str] = set()
        """Skills that a session used and the node does not have."""
        self.is_reading_plain_units = False
        self._home = home
        self._skill = skill
        self._report = report
        self._batch: list[Placed] = []
        self._request = Request()
        self._batch_bytes = 0
        self._unreadable = False
        self._spans: SpanImport | None = None
        self._plain_spans: Counter[str] = Counter()
        self._folders: dict[Path, bool] = {}  # whether anything in it was read
        self._sessions = _SessionSkills()

    def read(self, sources: Iterable[Source | PassedOver], meter: Meter = int, processes: int = 1) -> None:
        with closing(Workers(self._home, self._skill, self, processes)) as workers:
            for source in sources:
                if source.folder:
                    self._folders.setdefault(source.folder, False)
                if isinstance(source, PassedOver):
                    self.passed_over += [source.path] if source.path != source.folder else []
                    continue
                # What comes down a pipe is stored as it comes, and workers do not date what they store.
                shared = (
                    processes > 1 and source.path.is_file() and not self._written_before_restore(source.path)
                )
                read_lines = workers.read_lines if shared else None
                if not self.take(
                    source, read_units(source.path, meter, named=source.named, read_lines=read_lines)
                ):
                    self._report(Rejection(name_of(source.path), 0, "", "the file holds no records"))
        self.finish()
        for folder in (folder for folder, was_read in self._folders.items() if not was_read):
            self._reject(Rejection(str(folder), 0, "", "the folder holds nothing of a known format"))

    def take(self, source: Source, contents: Iterable[Found]) -> bool:
        """Store what was read from a file, in batches. Returns whether there was anything."""
        found, written_at = None, self._written_before_restore(source.path)
        self.is_reading_plain_units = False
        for found in contents:
            self.is_reading_plain_units = is_plain(found)
            match found:
                case Placed():
                    metadata = found.entry.unit.metadata
                    metadata.created_at = min(metadata.created_at, written_at or metadata.created_at)
                    self._add_units(self._sessions.ready(found))
                case Spans():
                    self._add_spans(found)
                case Rejection():
                    self._unreadable = True
                    self._reject(found)
                case UnknownFile():
                    self.unknown_files[found.file] = None
                    if source.named:
                        self._reject(Rejection(found.file, found.line, "", found.cause))
            if source.folder and not isinstance(found, UnknownFile):
                self._folders[source.folder] = True
        return found is not None

    def finish(self, *, assemble: bool = True) -> None:
        """Commit all that was taken. Spans are left waiting unless `assemble`, since more may follow."""
        self._add_units(self._sessions.rest())
        self.commit()
        unread.note_files(self._home.db, self.unknown_files)
        if self._spans and assemble:
            if self._unreadable:
                self._spans.note_damage()
            results, self._spans = self._count(self._spans.finish()), None
            for _ in range(results.count(Result.CONFLICT)):
                self._reject(Rejection("OTLP", 0, "", "a different unit is stored under a trace's id"))
            if not results:
                self.unknown_spans = self._plain_spans.copy()
                self._reject(
                    Rejection("spans", 0, "", "none holds a message or a tool call that could be stored")
                )

    def _written_before_restore(self, path: Path) -> str | None:
        """A chat log has no date, but it is as old as its file. One from before a restore counts as spent."""
        restored_at = loads.restored_at(self._home.db)
        if restored_at is None or not path.is_file():
            return None
        written_at = timestamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
        return written_at if written_at < restored_at else None

    def _add_units(self, units: Iterable[Placed]) -> None:
        for placed in units:
            if placed.entry.revises and any(
                each.entry.unit.id == placed.entry.unit.id for each in self._batch
            ):
                self.commit()  # so that the two are compared
            self._batch.append(placed)
            self._commit_if_full(placed.size)

    def _add_spans(self, spans: Spans) -> None:
        request = spans.request
        for issue in request.issues:
            self._reject(Rejection(spans.file, spans.line, issue.path, issue.message))
        self.unknown_spans += unknown_spans(request.spans)
        self._plain_spans += unknown_spans(request.spans, plain=True)
        self._request.spans += request.spans
        self._request.damaged |= request.damaged
        self._commit_if_full(spans.size)

    def _commit_if_full(self, added_bytes: int) -> None:
        self._batch_bytes += added_bytes
        is_long = len(self._batch) >= _BATCH_UNITS or len(self._request.spans) >= _BATCH_SPANS
        if is_long or self._batch_bytes >= _BATCH_BYTES:
            self.commit()

    def commit(self) -> None:
        batch, request = self._batch, self._request
        self._batch, self._request, self._batch_bytes = [], Request(), 0
        for (used, replaces), alike in groupby(
            batch, lambda placed: (placed.entry.skills, self._replaces(placed))
        ):
            self._store(list(alike), used, replaces=replaces)
        if request.spans or request.damaged:
            self._spans = self._spans or SpanImport(self._home, self._skill)
            for issue in self._spans.add(request):
                self._reject(Rejection("OTLP", 0, issue.path, issue.message))

    def _replaces(self, placed: Placed) -> bool:
        """An earlier copy of a session never takes the place of a later one."""
        unit = placed.entry.unit
        if not placed.entry.revises or not isinstance(unit, ReasoningTrace):
            return False
        return len(unit.steps) >= loads.step_count(self._home.db, unit.id)

    def _store(self, batch: list[Placed], used: tuple[str, ...], *, replaces: bool) -> None:
        """A session is filed under the first installed skill that it used, and restricted by them all."""
        skill = self._skill
        if used:
            installed = self._home.skills().installed
            self.missing_skills.update(name for name in used if name not in installed)
            skill = skill or next((name for name in used if name in installed), used[0])
        units = [placed.entry.unit for placed in batch]
        results = arrivals.add(self._home, units, skill, replace=replaces, also=used)
        for placed, result in zip(batch, self._count(results), strict=True):
            if result is Result.CONFLICT and placed.entry.revises and not replaces:
                self.counts.duplicates += 1
            elif result is Result.CONFLICT:
                self._reject(Rejection(placed.file, placed.line, "id", _ID_IS_TAKEN))

    def note_stored(self, file: str, results: list[tuple[int, Result]]) -> None:
        """Count what a worker stored from these lines."""
        self._count([result for _, result in results])
        for line in (line for line, result in results if result is Result.CONFLICT):
            self._reject(Rejection(file, line, "id", _ID_IS_TAKEN))

    def _count(self, results: list[Result]) -> list[Result]:
        self.counts.stored += results.count(Result.STORED) + results.count(Result.REPLACED)
        self.counts.duplicates += results.count(Result.DUPLICATE)
        return results

    def _reject(self, rejection: Rejection) -> None:
        self.counts.rejected += 1
        self._report(rejection)


class _SessionSkills:
    """A sub-agent may have a file of its own, yet it works under its session's skills and adds to them."""

    def __init__(self) -> None:
        self._main: dict[str, tuple[str, ...]] = {}
        self._delegated: dict[str, tuple[str, ...]] = defaultdict(tuple)
        self._waiting: dict[str, list[Placed]] = defaultdict(list)

    def ready(self, placed: Placed) -> list[Placed]:
        """A sub-agent's trace waits until the main agent's has been read."""
        entry, session = placed.entry, placed.entry.session
        if session is None:
            return [placed]
        self._waiting[session].append(placed)
        if entry.is_delegated:
            self._delegated[session] = tuple(dict.fromkeys(self._delegated[session] + entry.skills))
        else:
            self._main[session] = tuple(dict.fromkeys(entry.skills + self._main.get(session, ())))
        return self._release(session) if session in self._main else []

    def rest(self) -> list[Placed]:
        return [placed for session in list(self._waiting) for placed in self._release(session)]

    def _release(self, session: str) -> list[Placed]:
        skills = tuple(dict.fromkeys(self._main.get(session, ()) + self._delegated[session]))
        return [
            replace(each, entry=replace(each.entry, skills=skills)) for each in self._waiting.pop(session)
        ]
