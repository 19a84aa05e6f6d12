"""Which traces are one conversation, and so have one budget and the strictest label among them (promise 4).

Traces are joined by their conversation id, by a tool call that one made and another repeats, by a response
that one names as its previous, by their words (see `chains.py`), and by their subject where a skill asks.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from kp_node.base.keys import Keys
from kp_node.base.policy import Policy
from kp_node.store import chains, erased_traces, histories, privacy_units, spans, subjects, units
from kp_node.store.histories import History
from kp_node.store.privacy_units import TraceKeys
from kp_proto.errors import ValidationError
from kp_proto.levels import Label, PrivacyLevel, Visibility
from kp_proto.transcript import is_provider_id
from kp_proto.units import ExportedBudget, ReasoningTrace
from kp_runtime.database import Database

_OPEN = Label(PrivacyLevel.AGGREGATED, Visibility.NETWORK)
_ISSUED, _QUOTED = b"i", b"q"
_CATCH_UP_TRACES = 500


@dataclass(frozen=True)
class Links:
    """All that may tie a trace to others. It is worked out without the database."""

    keys: TraceKeys
    history: History | None
    issued: tuple[bytes, ...]
    """Marks of the calls and the response that the trace made."""
    quoted: tuple[bytes, ...]
    """Marks of those that it repeats or names. Two traces that only quote the same are not joined."""
    subject: bytes | None
    budget: ExportedBudget | None

    @classmethod
    def of(cls, keys: Keys, trace: ReasoningTrace) -> Self:
        subject = (trace.x_subject_id or "").strip()
        history = histories.history_of(trace, keys.unit_secret)
        return cls(
            TraceKeys.of(keys, trace),
            history,
            _response_marks(keys, trace.x_response_id) + (history.issued if history else ()),
            _response_marks(keys, trace.x_previous_response_id) + (history.quoted if history else ()),
            subjects.key_of(keys, subject) if subject else None,
            trace.x_budget,
        )


@dataclass(frozen=True)
class Joiner:
    """Joins one sender's traces, for the length of one transaction."""

    db: Database
    keys: Keys
    sender: str | None

    def assign(
        self, trace: ReasoningTrace, links: Links, policy: Policy, label: Label | None, *, by_subject: bool
    ) -> int:
        """The privacy unit of a trace that is not stored, with whatever it has spent here or elsewhere."""
        db, is_new = self.db, False
        found = self._has_erased and erased_traces.rejoin(
            db, self.keys, trace, links.keys, self.sender, policy
        )
        if not found:
            found, is_new = privacy_units.open_(db, links.keys.conversation or links.keys.trace, policy)
            if self._has_erased:
                erased_traces.inherit_by_steps(db, self.keys, trace, found)
            if budget := links.budget:
                privacy_units.limit(db, found, budget.epsilon, budget.delta or policy.delta)
            if budget and budget.id:
                mark = privacy_units.alias_mark(self.keys, "exported budget", budget.id)
                joined = self._join_by_marks(found, wanted=[mark], own=[mark])
                found, is_new = joined, is_new and joined == found
        if trace.metadata.created_at < self._spent_before:
            # After a restore nobody knows what older traces have spent, so they have nothing left.
            privacy_units.limit(db, found, 0, policy.delta)
        found = self.join_by_history(found, links, label, is_alone=is_new)
        return self._join_by_subject(found, links, policy, by_subject)

    def extend(self, privacy_unit: int, links: Links, policy: Policy, *, by_subject: bool) -> None:
        """Join a stored trace to whatever a new copy of it links it to."""
        if links.keys.conversation:
            named, _ = privacy_units.open_(self.db, links.keys.conversation, policy)
            privacy_unit = privacy_units.merge(self.db, (privacy_unit, named))
        privacy_unit = self.join_by_history(privacy_unit, links, None, is_alone=False)
        self._join_by_subject(privacy_unit, links, policy, by_subject)

    def join_by_history(self, privacy_unit: int, links: Links, label: Label | None, *, is_alone: bool) -> int:
        """Words are compared only for a trace that nothing else has joined to another."""
        joined, history = privacy_unit, links.history
        if links.issued or links.quoted:
            joined = self._join_by_marks(
                privacy_unit,
                wanted=_tagged(links.quoted, _ISSUED) + _tagged(links.issued, _QUOTED),
                own=_tagged(links.quoted, _QUOTED) + _tagged(links.issued, _ISSUED),
            )
        if history and history.path and is_alone and joined == privacy_unit:
            return chains.add(self.db, joined, history, self._sender_key, None if label == _OPEN else label)
        return joined

    def _join_by_marks(self, privacy_unit: int, *, wanted: list[bytes], own: list[bytes]) -> int:
        joined = privacy_units.merge(self.db, {privacy_unit, *privacy_units.of_marks(self.db, wanted)})
        privacy_units.add_marks(self.db, joined, own)
        return joined

    def _join_by_subject(self, privacy_unit: int, links: Links, policy: Policy, by_subject: bool) -> int:
        if links.subject is None:
            return privacy_unit
        return subjects.add(self.db, links.subject, privacy_unit, policy, one_budget=by_subject)

    @cached_property
    def _has_erased(self) -> bool:
        return erased_traces.exist(self.db)

    @cached_property
    def _spent_before(self) -> str:
        return str(self.db.value("SELECT value FROM facts WHERE name = 'spent_before'") or "")

    @cached_property
    def _sender_key(self) -> bytes | None:
        return erased_traces.owner_key(self.keys, self.sender)[:8] if self.sender else None


def _response_marks(keys: Keys, response_id: str | None) -> tuple[bytes, ...]:
    if response_id and is_provider_id(response_id, "resp"):
        return (privacy_units.alias_mark(keys, "response", response_id),)
    return ()


def _tagged(marks: tuple[bytes, ...], tag: bytes) -> list[bytes]:
    return [tag + mark for mark in marks]


def named(db: Database, keys: Keys, conversation_id: str) -> list[int]:
    """The seqs of the traces that name a conversation, and of the other records of the same exchanges.

    Traces that only share its budget are left out.
    """
    found = privacy_units.of_conversation(db, keys, conversation_id)
    traces = _traces(db, [found] if found else [])
    return _with_overlapping(
        traces, {seq for seq in traces if traces[seq].x_conversation_id == conversation_id}
    )


def about(db: Database, keys: Keys, subject_id: str) -> list[int]:
    """The seqs of the traces in a subject's conversations, but for those that name another subject."""
    traces = _traces(db, subjects.privacy_units_of(db, subjects.key_of(keys, subject_id)))
    return [seq for seq in traces if (traces[seq].x_subject_id or "").strip() in ("", subject_id.strip())]


def _traces(db: Database, among: list[int]) -> dict[int, ReasoningTrace]:
    loaded = {seq: units.load(db, seq) for seq in privacy_units.stored_traces(db, among)}
    return {seq: unit for seq, unit in loaded.items() if isinstance(unit, ReasoningTrace)}


def _with_overlapping(traces: dict[int, ReasoningTrace], chosen: set[int]) -> list[int]:
    added = set(chosen)
    while added and (others := sorted(traces.keys() - chosen)):
        overlaps = histories.overlapping([traces[seq] for seq in added], [traces[seq] for seq in others])
        added = {seq for seq, overlap in zip(others, overlaps, strict=True) if overlap}
        chosen = chosen | added
    return sorted(chosen)


def needs_catching_up(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM facts WHERE name = 'unjoined_through'"))


def catch_up(db: Database, keys: Keys) -> None:
    """Join the traces that format 1 stored, newest first. It goes on where an interrupted run stopped."""
    while needs_catching_up(db):
        with db.transaction():
            rows = db.execute(
                """SELECT seq, owner, own_privacy_level, own_visibility FROM units WHERE privacy_unit
                   AND seq <= (SELECT CAST(value AS INTEGER) FROM facts WHERE name = 'unjoined_through')
                   ORDER BY seq DESC LIMIT ?""",
                (_CATCH_UP_TRACES,),
            ).fetchall()
            for seq, owner, level, visibility in rows:
                with suppress(ValidationError):  # a body that cannot be read feeds nothing
                    _catch_up(Joiner(db, keys, owner), seq, Label(level, visibility) if level else None)
            if rows:
                db.execute("UPDATE facts SET value = ? WHERE name = 'unjoined_through'", (rows[-1][0] - 1,))
            else:
                db.execute("DELETE FROM facts WHERE name = 'unjoined_through'")


def _catch_up(joiner: Joiner, seq: int, label: Label | None) -> None:
    db, keys, trace = joiner.db, joiner.keys, units.load(joiner.db, seq)
    assert isinstance(trace, ReasoningTrace)
    [(privacy_unit, has_company)] = db.execute(
        """SELECT privacy_unit,
                  EXISTS (SELECT 1 FROM units WHERE privacy_unit = own.privacy_unit AND seq != ?1)
           FROM units AS own WHERE seq = ?1""",
        (seq,),
    ).fetchall()
    trace_ids = spans.trace_ids_of_unit(db, trace.id)
    privacy_units.add_marks(
        db, privacy_unit, (privacy_units.alias_mark(keys, "span trace", i) for i in trace_ids)
    )
    # Format 1 kept a log's own id apart only where the log also named its conversation.
    trace.x_conversation_unnamed = not (trace_ids or has_company or units.log_id_of(trace))
    links = Links.of(keys, trace)
    if links.subject:
        db.execute("INSERT OR IGNORE INTO subjects VALUES (?, ?)", (links.subject, privacy_unit))
    joiner.join_by_history(privacy_unit, links, label, is_alone=True)
