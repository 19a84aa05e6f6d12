"""Did one conversation, or one authored unit, affect anything that left?

The answer is "no" only where the record can show it. Where a restore or an erasure took the evidence, it is
"unknown".
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from kp_node.audit import entries, selection, wording
from kp_node.audit.lines import Line, line_of
from kp_node.audit.selection import Filter
from kp_node.audit.states import Evidence, Listing, State
from kp_node.boundary import anchor, ledger
from kp_node.boundary.accounting import lifetime_rho
from kp_node.boundary.budget import Channel
from kp_node.home import Home
from kp_node.store import pool, privacy_units, units
from kp_proto.errors import ValidationError
from kp_runtime.database import Database

_AUTHORED = ("kp:sop:", "kp:pattern:", "kp:skill:")


@dataclass
class History:
    id: str
    affected: bool | None
    """None when the record cannot tell."""
    answer: str
    lines: list[Line] = field(default_factory=list)
    epsilon_spent: float | None = None
    epsilon_limit: float | None = None
    notes: list[str] = field(default_factory=list)


def history_of(home: Home, id_: str) -> History:
    """For a conversation's id, a chat log's, a unit's or a pool entry's."""
    home.skills()  # so that the stored levels are those of the present policy
    # A space that came with a pasted id must not turn the answer into "never seen".
    exact, id_ = id_, id_.strip()
    if not id_ or not id_.isprintable():
        raise ValidationError(
            f"{exact!r} is not an id: it is empty, or holds a character that is not visible"
        )
    if found := _privacy_units(home, exact) or _privacy_units(home, id_):
        history = _of_conversation(home, id_, found)
    else:
        history = _of_authored(home.db, id_) if id_.startswith(_AUTHORED) else _of_stranger(home.db, id_)
    if stopped := anchor.why_stopped(home):
        history.notes.append(f"The record cannot be relied on, and {stopped}.")
        if history.affected is False:
            history.affected, history.answer = (
                None,
                "Unknown. No entry names it, but some may have been lost.",
            )
    return history


def _privacy_units(home: Home, id_: str) -> list[int]:
    traces = (id_, *units.from_log(home.db, id_))
    found = {unit for trace in traces for unit in privacy_units.of_trace(home.db, home.keys, trace)}
    conversation = privacy_units.of_conversation(home.db, home.keys, id_)
    return sorted(found if conversation is None else found | {conversation})


def _of_conversation(home: Home, id_: str, found: list[int]) -> History:
    db, among = home.db, "IN (SELECT value FROM json_each(?))"
    chosen = (json.dumps(found),)
    budgets = db.execute(
        f"SELECT spent, epsilon, delta FROM privacy_units WHERE id {among}", chosen
    ).fetchall()
    traces = db.value(f"SELECT count(*) FROM units WHERE privacy_unit {among}", chosen)
    spent = max(entries.epsilon(rho, delta) for rho, _, delta in budgets)
    limit = min(epsilon for _, epsilon, _ in budgets)
    lines = _folded(Evidence(db).listings(_entries_charged(db, found)))

    notes = []
    if not traces:
        notes.append("Its traces have been erased. Only a keyed hash of its id, and what it spent, remain.")
    if traces > 1:
        notes.append(f"The answer is for the whole conversation, whose {traces:,} traces share one budget.")
    if db.value(f"SELECT 1 FROM spend_transfers WHERE target {among}", chosen):
        notes.append("It was also stored under another id, and the answer covers both.")
    if len(found) > 1:
        notes.append(f"{len(found)} conversations go by this id. The ε is the highest of theirs.")
    if not limit:
        notes.append(
            "It counts as spent because of a restore or a break in the record, and is not used again."
        )
    elif _has_break(db):
        notes.append(
            "It arrived after a break in the record. If it was also here before, that use is not shown."
        )

    if lines:
        messages = wording.counted(sum(line.entries for line in lines), "noised message")
        affected, answer = (
            True,
            f"Yes. It took part in {messages}, at ε {wording.cost_of(spent)} in all. None holds its text.",
        )
    elif spent or not limit:
        affected, answer = None, "Unknown. No entry names it, but entries from its time may have been lost."
    elif not traces:
        affected, answer = False, "No. It was erased before it was used."
    else:
        affected, answer = False, f"No. {_why_unused(home, found)}"
    return History(id_, affected, answer, lines, spent, limit, notes)


def _entries_charged(db: Database, found: list[int]) -> list[int]:
    """Follow its spend back through merges and copies, each as far as the entry at which it was made."""
    reach: dict[int, int] = {}
    pending = [(unit, ledger.size(db)) for unit in found]
    while pending:
        unit, last = pending.pop()
        if reach.get(unit, -1) < last:
            reach[unit] = last
            earlier = "SELECT source, min(after_entry, ?) FROM spend_transfers WHERE target = ?"
            pending += db.execute(earlier, (last, unit))
    query = """SELECT number FROM roster_units CROSS JOIN rosters ON id = roster
               CROSS JOIN ledger ON charged_to = commitment WHERE privacy_unit = ? AND number <= ?"""
    return [number for held in reach.items() for (number,) in db.execute(query, held)]


def _why_unused(home: Home, found: list[int]) -> str:
    db, skills, private = home.db, home.skills(), False
    db.sql.register_function(lifetime_rho, deterministic=True)
    for unit in found:
        query = "SELECT DISTINCT skill, privacy_level, visibility FROM units WHERE privacy_unit = ?"
        for skill, *settings in db.execute(query, (unit,)).fetchall():
            policy, private = skills.policy(skill), private or "private" in settings
            channel = Channel.GRADIENT if policy.sends_gradients else Channel.PATTERN
            if (policy.sends_gradients or policy.sends_patterns) and db.value(
                f"SELECT 1 FROM privacy_units WHERE id = :unit AND {channel.value}",
                {"unit": unit, "skill": skill, "rho": 1},
            ):
                return f"It has not been used yet. The skill {skill} may use it for {policy.describe()}."
    if private:
        return "It is private, so nothing about it can leave."
    return "Its privacy level and visibility, with its skill's, let nothing about it leave."


def _of_authored(db: Database, id_: str) -> History:
    stored = db.rows("SELECT seq, owner, privacy_level, visibility FROM units WHERE id = ?", (id_,))
    unit = stored[0] if stored and stored[0]["owner"] != pool.OWNER else None
    contributions = list(selection.listings(db, Filter(kind="authored")))
    linked = db.execute("SELECT number FROM sent_units WHERE unit = ?", (unit and unit["seq"],))
    numbers = {number for (number,) in linked}
    sent = [each for each in contributions if each.number in numbers or each.record.entry == id_]
    notes = []
    documents = list(selection.listings(db, Filter(kind="document")))
    hosted = [each for each in documents if each.number in numbers and not each.record.on_premises]
    if hosted:
        answer = "Yes. Its document went whole to a hosted language model, with an operator's consent."
        return History(id_, True, answer, _folded([*hosted, *sent]))
    if documents and unit is None:
        notes.append("If it was imported from a document, see also `kp-node audit log --kind document`.")

    if sent:
        names = {each.record.entry for each in sent}
        withdrawals = selection.listings(db, Filter(kind="withdrawal"))
        lines = _folded([*sent, *(each for each in withdrawals if each.record.entry in names)])
        if all(each.state in (State.WAITING, State.REFUSED) and not each.received_at for each in sent):
            answer = "Unknown. Its approved text was listed for sending, but the pool has not confirmed it."
            return History(id_, None, answer, lines, notes=notes)
        answer = "Yes. Its text left as an operator approved it. No noise protects it, and ε does not apply."
        return History(id_, True, answer, lines, notes=notes)
    if unit is None:
        if stored:
            return History(id_, False, "No. It is a copy of an entry in the pool, and came from outside.")
        if (contributions or documents) and _has_erased(db):
            answer = "Unknown. It is not stored, and erasing a unit also erases its link to the ledger."
            return History(id_, None, answer, notes=["See `kp-node audit log --kind authored`.", *notes])
        return _of_stranger(db, id_)
    if _has_break(db):
        answer = "Unknown. No entry names it, but the record has a break, and entries may have been lost."
        return History(id_, None, answer, notes=notes)
    if (unit["privacy_level"], unit["visibility"]) != ("aggregated", "network"):
        why = f"With level {unit['privacy_level']} and visibility {unit['visibility']}, it cannot leave."
    elif db.value("SELECT 1 FROM approvals WHERE unit = ?", (unit["seq"],)):
        why = "An operator has approved its text, which leaves with the next release."
    else:
        why = "No operator has approved its text."
    return History(id_, False, f"No. {why}", notes=notes)


def _of_stranger(db: Database, id_: str) -> History:
    if _has_break(db):
        return History(id_, None, "Unknown. This id is not on record, but the record has a break.")
    if not _has_erased(db):
        return History(id_, False, "No. This node has never seen this id.")
    note = (
        "An erased chat log that named its conversation is known by the conversation's id and its unit id, "
        "and no longer by its own. If this is such a log, ask by one of those."
    )
    return History(id_, False, "No conversation or trace, stored or erased, has this id.", notes=[note])


def _has_break(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM ledger WHERE kind = 'epoch' LIMIT 1"))


def _has_erased(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM journal WHERE event = 'erased' LIMIT 1"))


def _folded(listings: Iterable[Listing]) -> list[Line]:
    groups: dict[object, list[Listing]] = defaultdict(list)
    for listing in sorted(listings, key=lambda listing: listing.number):
        record = listing.record
        alone = not record.cycle or listing.state is State.AT_FAULT
        groups[listing.number if alone else (record.cycle, record.skill)].append(listing)
    return [line_of(group) for group in groups.values()]
