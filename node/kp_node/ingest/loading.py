"""Loading files into the store. A bad record or file is reported, and costs no other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from kp_node.home import Home
from kp_node.ingest import arrivals
from kp_node.ingest.arrivals import Result
from kp_node.ingest.assembly import SpanImport
from kp_node.intake.files import Placed, Spans, read_units
from kp_node.intake.folders import PassedOver, Source, sources_of
from kp_node.intake.records import Rejection
from kp_node.intake.streams import Meter, name_of
from kp_proto.clock import timestamp
from kp_proto.errors import ValidationError
from kp_proto.limits import MIB

# One transaction: short enough that a cycle or an agent never waits long for the lock.
_BATCH_UNITS = 200
_BATCH_BYTES = 8 * MIB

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
        self._home = home
        self._skill = skill
        self._report = report
        self._batch: list[Placed] = []
        self._batch_bytes = 0
        self._unreadable = False
        self._spans: SpanImport | None = None

    def read(self, sources: Iterable[Source | PassedOver], meter: Meter = int) -> None:
        for source in sources:
            if isinstance(source, PassedOver):
                self.passed_over.append(source.path)
            else:
                self._read_file(source, meter)
        self._commit()
        if self._spans:
            if self._unreadable:
                self._spans.note_damage()
            for _ in range(self._count(self._spans.finish()).count(Result.CONFLICT)):
                self._reject(Rejection("OTLP", 0, "", "a different unit is stored under a trace's id"))

    def _read_file(self, source: Source, meter: Meter) -> None:
        found, written_at = None, self._written_before_restore(source.path)
        for found in read_units(source.path, meter, named=source.named):
            match found:
                case Placed():
                    metadata = found.unit.metadata
                    metadata.created_at = min(metadata.created_at, written_at or metadata.created_at)
                    self._add_unit(found)
                case Spans():
                    self._add_spans(found)
                case Rejection():
                    self._unreadable = True
                    self._reject(found)
                case PassedOver():
                    self.passed_over.append(found.path)
        if found is None:
            self._report(Rejection(name_of(source.path), 0, "", "the file holds no records"))

    def _written_before_restore(self, path: Path) -> str | None:
        """A chat log has no date, but it is as old as its file. One from before a restore counts as spent."""
        restored_at = self._home.db.value("SELECT value FROM facts WHERE name = 'spent_before'")
        if restored_at is None or not path.is_file():
            return None
        written_at = timestamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
        return written_at if written_at < restored_at else None

    def _add_unit(self, placed: Placed) -> None:
        self._batch.append(placed)
        self._batch_bytes += placed.size
        if len(self._batch) == _BATCH_UNITS or self._batch_bytes >= _BATCH_BYTES:
            self._commit()

    def _add_spans(self, spans: Spans) -> None:
        self._spans = self._spans or SpanImport(self._home, self._skill)
        try:
            if isinstance(spans.request, bytes):
                issues = self._spans.add_protobuf(spans.request)
            else:
                issues = self._spans.add_document(spans.request)
        except ValidationError as error:
            self._reject(Rejection.of(error, spans.file, spans.line))
            return
        for issue in issues:
            self._reject(Rejection(spans.file, spans.line, issue.path, issue.message))

    def _commit(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        if not batch:
            return
        results = self._count(arrivals.add(self._home, [placed.unit for placed in batch], self._skill))
        for placed, result in zip(batch, results, strict=True):
            if result is Result.CONFLICT:
                self._reject(
                    Rejection(placed.file, placed.line, "id", "a different unit is stored under this id")
                )

    def _count(self, results: list[Result]) -> list[Result]:
        self.counts.stored += results.count(Result.STORED) + results.count(Result.REPLACED)
        self.counts.duplicates += results.count(Result.DUPLICATE)
        return results

    def _reject(self, rejection: Rejection) -> None:
        self.counts.rejected += 1
        self._report(rejection)
