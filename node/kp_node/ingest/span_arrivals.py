"""Storing spans as they arrive. Once `receive` returns they are on disk."""

import hashlib
import time
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter

from kp_node.base.config import OtlpSettings, SkillRule
from kp_node.home import Home
from kp_node.intake.otlp.span import Span, has_own_labels, span_of, unknown_spans
from kp_node.intake.otlp.wire import Request
from kp_node.store import journal, spans, unread
from kp_proto.errors import Issue
from kp_proto.levels import PrivacyLevel
from kp_proto.limits import MAX_TRACE_BYTES, MIB

SPAN = TypeAdapter(Span)
RULES = TypeAdapter(tuple[SkillRule, ...])

_IMPORT_SECONDS = 3600
_ERASED = "its trace has been erased, and is not taken again"
_FULL = f"its trace is over {MAX_TRACE_BYTES // MIB} MiB: start a new trace for each run"


@dataclass
class SpanReceipt:
    issues: list[Issue]
    """One for each span that was refused."""
    traces: list[int] = field(default_factory=list)


@dataclass
class _Batch:
    """What one request has for one trace."""

    kept: list[Span] = field(default_factory=list)
    rows: list[tuple[bytes, str]] = field(default_factory=list)
    count: int = 0
    rooted: bool = False
    labelled: bool = False

    def keep(self, span: Span) -> None:
        text = SPAN.dump_json(span, exclude_defaults=True)
        self.kept.append(span)
        self.rows.append((hashlib.sha256(text).digest()[:16], text.decode()))


def receive(
    home: Home, request: Request, owner: str | None, key_skill: str | None, *, settles: bool = True
) -> SpanReceipt:
    """Without `settles` the caller assembles them, and the daemon steps in only if it never does."""
    batches = _batches(request, key_skill)
    receipt = SpanReceipt(list(request.issues))
    unread.note_spans(home.db, unknown_spans(request.spans))
    if not batches:
        return receipt
    db, settings = home.db, home.config.otlp
    if not settles:
        settings = OtlpSettings(
            rules=settings.rules, settle_seconds=_IMPORT_SECONDS, rootless_seconds=_IMPORT_SECONDS
        )
    rules = RULES.dump_json(settings.rules).decode()
    with db.transaction():
        home.apply_policy()  # so that the journal holds the policies that are in force
        decisions = journal.size(db)
        now = time.time()
        for trace_id, batch in batches.items():
            key = spans.trace_key(home.keys, owner, trace_id)
            if spans.is_erased(db, key):
                receipt.issues += [Issue(f"trace {trace_id}", _ERASED)] * batch.count
                continue
            id_, size = spans.open_trace(db, trace_id, owner, key, journal=decisions, rules=rules, now=now)
            if size > MAX_TRACE_BYTES:
                receipt.issues += [Issue(f"trace {trace_id}", _FULL)] * batch.count
                batch = _labels_only(batch)
            spans.add(
                db, id_, batch.rows, rooted=batch.rooted, labelled=batch.labelled, settings=settings, now=now
            )
            receipt.traces.append(id_)
    return receipt


def _batches(request: Request, key_skill: str | None) -> dict[str, _Batch]:
    batches: dict[str, _Batch] = {}
    for raw in request.spans:
        span = span_of(raw, key_skill)
        matters = bool(span.agent) or span.has_labels() or span.dropped
        if span.kind == "other" and span.parent and not matters:
            continue
        batch = batches.setdefault(raw.trace_id.hex(), _Batch())
        batch.count += 1
        batch.rooted |= not span.parent
        if span.kind != "other":
            batch.keep(span)
        elif matters:
            batch.labelled |= has_own_labels(raw)
            # With nothing else left, the copies that an inner span inherits become one row.
            batch.keep(replace(span, id="", parent="-", start=0, end=0) if _is_inherited(span) else span)
    for trace_id in request.damaged:
        batch = batches.setdefault(trace_id.hex(), _Batch())
        batch.keep(Span(levels=[PrivacyLevel.PRIVATE]))
        batch.labelled = True
    return batches


def _is_inherited(span: Span) -> bool:
    return bool(span.parent) and span.success is None and span.confidence is None


def _labels_only(batch: _Batch) -> _Batch:
    labels = _Batch(rooted=batch.rooted)
    for span in batch.kept:
        labels.keep(
            replace(span, id="", parent="-", kind="other", start=0, end=0, content={}, definitions="")
        )
    return labels
