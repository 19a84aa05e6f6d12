"""Turning stored spans into units.

A unit is stored, and its spans marked as done, in one transaction. A crash at any point therefore leaves
spans that are either still due or wholly in their unit.
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

from kp_node.base.failures import describe_failure
from kp_node.erasure import forgetting
from kp_node.home import Home
from kp_node.ingest import arrivals
from kp_node.ingest.span_arrivals import RULES, SPAN, receive
from kp_node.intake.otlp.history import Points, is_ambiguous, points_of
from kp_node.intake.otlp.run import SpanRun
from kp_node.intake.otlp.skill_names import skills_of
from kp_node.intake.otlp.timeline import superseded
from kp_node.intake.otlp.wire import Request
from kp_node.store import levels, privacy_units, residue, spans, spans_policy, spans_runs, subjects, unit_rows
from kp_node.store.doubts import Doubt
from kp_node.store.spans import SpanTrace
from kp_proto.errors import Issue
from kp_proto.limits import MIB
from kp_proto.units import ReasoningTrace
from kp_runtime.database import Database
from kp_runtime.sqlite import sqlite3

log = logging.getLogger(__name__)

_RETRY_SECONDS = 3600
_BATCH_TRACES, _BATCH_BYTES = 200, 16 * MIB
_LONGEST_NAP_SECONDS = 0.25
# The agent's part of a request may run as a job long after the span that asked for privacy has ended.
_LABEL_SECONDS = 24 * 3600


@dataclass(frozen=True)
class _Draft:
    """A trace with all the work done that needs no lock."""

    trace: SpanTrace
    run: SpanRun
    points: Points | None
    has_steps: bool


@dataclass(frozen=True)
class _Finished:
    unit: ReasoningTrace
    run: int
    owner: str | None
    skills: list[str]
    was_unmatched: bool
    journal: int
    trace_ids: list[str]
    doubt: Doubt | None


def assemble_due(home: Home) -> float:
    """Assemble one batch of the traces that are due. Returns the seconds until it is worth calling again."""
    _assemble_apart(home, spans.due(home.db, time.time(), _BATCH_TRACES))
    due = spans.next_due(home.db)
    return _LONGEST_NAP_SECONDS if due is None else min(max(due - time.time(), 0), _LONGEST_NAP_SECONDS)


class SpanImport:
    """Spans from files. A trace may be spread over several, so nothing is assembled until `finish`."""

    def __init__(self, home: Home, skill: str | None) -> None:
        self._home, self._skill = home, skill
        self._traces: dict[int, None] = {}
        self._damaged = False

    def add(self, request: Request) -> list[Issue]:
        receipt = receive(self._home, request, None, self._skill, settles=False)
        self._traces |= dict.fromkeys(receipt.traces)
        return receipt.issues

    def note_damage(self) -> None:
        """Part of the input was unreadable. A root that asked for privacy may have been in it."""
        self._damaged = True

    def finish(self) -> list[arrivals.Result]:
        """One result for each unit that the files gave or added to."""
        results: dict[int, arrivals.Result] = {}
        waiting, self._traces = list(self._traces), {}
        if self._damaged:
            self.add(Request(damaged=spans.rootless(self._home.db, waiting)))
        while waiting:
            done, stored = _assemble_some(self._home, waiting[:_BATCH_TRACES])
            del waiting[:done]
            for run, result in stored.items():
                if results.get(run, arrivals.Result.DUPLICATE) is arrivals.Result.DUPLICATE:
                    results[run] = result
        return list(results.values())


def _assemble_apart(home: Home, ids: Sequence[int]) -> None:
    """A trace that cannot be converted stays on disk, and holds up no other."""
    try:
        _assemble_some(home, ids)
    except (sqlite3.OperationalError, OSError):
        raise
    except Exception as error:
        home.apply_policy()  # raises if the fault is the node's own, such as a broken node.toml
        if len(ids) > 1:
            _assemble_apart(home, ids[: len(ids) // 2])
            _assemble_apart(home, ids[len(ids) // 2 :])
        elif ids:
            log.warning(
                "a trace could not be assembled, and will be tried again: %s", describe_failure(error)
            )
            spans.put_off(home.db, ids[0], time.time() + _RETRY_SECONDS)


def _assemble_some(home: Home, ids: Sequence[int]) -> tuple[int, dict[int, arrivals.Result]]:
    """Assemble as many of the traces as fit in a batch. Returns how many, and the result for each run."""
    drafts: list[_Draft] = []
    done = size = 0
    for id_ in ids:
        done += 1
        if trace := spans.get(home.db, id_):
            drafts.append(draft := _draft(home, trace))
            if trace.run and _began_before_erasure(home, draft):
                # Its unit was passed over, since only this late span names the conversation.
                forgetting.forget(home, unit_id=spans_runs.get(home.db, trace.run).unit_id, agent=trace.owner)
            if (size := size + trace.size) > _BATCH_BYTES:
                break
    if not drafts:
        return done, {}
    with home.db.transaction():
        runs: dict[int, _Draft | None] = {}
        for draft in drafts:
            if (trace := spans.get(home.db, draft.trace.id)) is not None:
                runs |= _place(home, draft if trace == draft.trace else _draft(home, trace))
        finished = [found for run, draft in runs.items() if (found := _finish(home, run, draft))]
        results = _store(home, finished)
    if residue.remains(home.db) and any(spans.is_erased(home.db, draft.trace.key) for draft in drafts):
        forgetting.finish(home)
    return done, results


def _read(home: Home, traces: Sequence[SpanTrace]) -> SpanRun:
    return SpanRun(SPAN.validate_json(text) for trace in traces for text in spans.read(home.db, trace.id))


def _draft(home: Home, trace: SpanTrace) -> _Draft:
    run = _read(home, [trace])
    points = None
    if trace.run is None:
        secret = home.keys.privacy_unit_key("history", f"{trace.owner or ''} {run.conversation or ''}")
        points = points_of(run.exchanges, secret, is_named=bool(run.conversation))
    return _Draft(trace, run, points, bool(run.transcript.fields))


def _place(home: Home, draft: _Draft) -> dict[int, _Draft | None]:
    """Give a trace its run. Returns the runs whose units this changes."""
    db, trace = home.db, draft.trace
    spans.set_due(db, trace.id, None)
    if trace.run is not None:
        return {trace.run: draft}
    if _began_before_erasure(home, draft):
        _erase(db, trace)
        return {}
    if not draft.has_steps:
        # The rest of it may still come, and must then find the root and its labels.
        kept_until = trace.last_span + max(home.config.otlp.rootless_seconds, trace.labelled * _LABEL_SECONDS)
        if kept_until > time.time():
            spans.set_due(db, trace.id, kept_until)
        else:
            spans.discard(db, trace.id)
        return {}
    joins = draft.run.is_bare and draft.points is not None and draft.points.is_linear
    run, related = spans_runs.place(db, trace, draft.points, joins)
    if run.unit_id is None:
        _erase(db, trace)  # it repeats the history of a run that was erased
    elif run.unit_id != spans.UNIT_PREFIX + trace.trace_id:
        spans.pass_outcome_on(home.db, home.keys, trace, run.unit_id)
    return {**dict.fromkeys(related), run.id: draft}


def _erase(db: Database, trace: SpanTrace) -> None:
    spans.erase(db, [trace.id])
    residue.queue_wipe(db)


def _began_before_erasure(home: Home, draft: _Draft) -> bool:
    conversation = draft.run.conversation
    erased_at = conversation and spans.conversation_erased_at(
        home.db, home.keys, draft.trace.owner, conversation
    )
    return isinstance(erased_at, float) and draft.run.spans[0].start / 1e9 < erased_at


def _finish(home: Home, run_id: int, draft: _Draft | None) -> _Finished | None:
    stored, traces = spans_runs.get(home.db, run_id), spans.of_run(home.db, run_id)
    if stored.unit_id is None:
        return None
    run = draft.run if draft and len(traces) == 1 else _read(home, traces)
    if len(traces) > 1 and (repeated := superseded(run.exchanges)):
        spans.drop_messages(home.db, run_id, [span.id for span in repeated])
        run = _read(home, traces)
    rules, first = home.config.otlp.rules, traces[0]
    then = skills_of(run.spans, RULES.validate_json(first.rules))
    names = list(dict.fromkeys(then + skills_of(run.spans, rules)))
    unit = run.trace(stored.unit_id, run.conversation or stored.lineage, first.owner)
    trace_ids = [trace.trace_id for trace in traces]
    return _Finished(unit, run_id, first.owner, names, not then, first.journal, trace_ids, _doubt(run))


def _doubt(run: SpanRun) -> Doubt | None:
    # A label on a parent span or on the resource survives however many attributes a long call has.
    is_labelled = any(span.levels for span in run.spans if span.kind in ("agent", "other"))
    if not is_labelled and any(span.dropped and not span.levels for span in run.spans):
        return Doubt.ATTRIBUTES
    if not run.conversation and is_ambiguous(run.exchanges, is_bare=run.is_bare):
        return Doubt.HISTORY
    return None


def _store(home: Home, finished: Sequence[_Finished]) -> dict[int, arrivals.Result]:
    groups: dict[tuple[str | None, str | None], list[_Finished]] = {}
    for each in finished:
        groups.setdefault((next(iter(each.skills), None), each.owner), []).append(each)
    results: dict[int, arrivals.Result] = {}
    for (skill, owner), group in groups.items():
        doubted = {each.unit.id: each.doubt for each in group if each.doubt}
        added = arrivals.add(home, [each.unit for each in group], skill, owner, replace=True, doubted=doubted)
        results.update(zip((each.run for each in group), added, strict=True))
    db, skills = home.db, home.apply_policy()
    strictest_since = cache(partial(spans_policy.strictest_since, db, skills))
    for each in finished:
        row = unit_rows.find(db, each.unit.id)
        assert row is not None and row.privacy_unit is not None
        aliases = (privacy_units.alias_mark(home.keys, "span trace", id_) for id_ in each.trace_ids)
        privacy_units.add_marks(db, row.privacy_unit, aliases)
        seq, filed = row.seq, row.skill
        names = (None, *each.skills) if each.was_unmatched else tuple(each.skills)
        if (policy := strictest_since(names, each.journal)) != skills.policy(filed):
            levels.tighten_unit(db, seq, policy)
        if others := [name for name in each.skills if name != filed]:
            # As its own settings, so that loosening the skill that it is filed under leaves them.
            policy = strictest_since(tuple(others), each.journal)
            levels.tighten_own(db, seq, policy.privacy_level, policy.visibility)
            spans_runs.restrict_by(db, each.run, others)
            if any(name in skills.installed and skills.installed[name].protects_subjects for name in others):
                subjects.protect(db, seq, each.unit.x_subject_id, home.keys, policy)
    return results
