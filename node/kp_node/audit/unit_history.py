"""Did one conversation, one subject's conversations or one authored unit affect anything that left?

The answer is "no" only where the record can show it (promise 3). For an id that the node does not know, and
where a restore or an erasure took the evidence, it is "unknown".
"""

import json
import math
import shlex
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
from kp_node.store import chains, pool, privacy_units, subjects, units
from kp_node.store.privacy_units import alias_mark
from kp_node.store.spans import UNIT_PREFIX
from kp_proto.errors import ValidationError
from kp_runtime.database import Database

_AUTHORED = ("kp:sop:", "kp:pattern:", "kp:skill:")
_AMONG = "IN (SELECT value FROM json_each(?))"


@dataclass
class UnitHistory:
    id: str
    affected: bool | None
    """None when the record cannot tell."""
    answer: str
    lines: list[Line] = field(default_factory=list)
    epsilon_spent: float | None = None
    epsilon_limit: float | None = None
    notes: list[str] = field(default_factory=list)


def history_of(home: Home, id_: str) -> UnitHistory:
    """For the id of a conversation, a chat log, an OpenTelemetry trace, a unit or a pool entry."""
    exact, id_ = id_, _checked(id_)
    if found := _privacy_units(home, exact) or _privacy_units(home, id_):
        history = _of_conversation(home, id_, found)
    elif id_.startswith(_AUTHORED):
        history = _of_authored(home.db, id_)
    elif subjects.privacy_units_of(home.db, subjects.key_of(home.keys, id_)):
        return history_of_subject(home, id_)
    else:
        history = _of_unknown_id(home.db, id_)
    return _unless_stopped(home, history)


def history_of_subject(home: Home, subject_id: str) -> UnitHistory:
    """For all the conversations that carry a subject's id, stored or erased."""
    subject_id = _checked(subject_id)
    found = subjects.privacy_units_of(home.db, subjects.key_of(home.keys, subject_id))
    if not found:
        return _unless_stopped(home, _of_unknown_id(home.db, subject_id))
    history = _of_conversation(home, subject_id, found, is_subject=True)
    history.notes.append(
        "The answer covers the conversations that carry this subject id. For any that only mention the "
        f"person, see {_search_for(subject_id)}."
    )
    return _unless_stopped(home, history)


def _checked(id_: str) -> str:
    """A space that came with a pasted id must not make it unknown."""
    if not id_.strip() or not id_.strip().isprintable():
        raise ValidationError(f"{id_!r} is not an id: it is empty, or holds a character that is not visible")
    return id_.strip()


def _unless_stopped(home: Home, history: UnitHistory) -> UnitHistory:
    if stopped := anchor.why_stopped(home):
        history.notes.append(f"The record cannot be relied on, and {stopped}.")
        if history.affected is False:
            history.affected = None
            history.answer = "Unknown. No entry names it, but some may have been lost."
    return history


def _privacy_units(home: Home, id_: str) -> list[int]:
    db, keys = home.db, home.keys
    trace_id = id_.removeprefix(UNIT_PREFIX).lower().removeprefix("0x").replace("-", "")
    traces = (id_, UNIT_PREFIX + id_, UNIT_PREFIX + trace_id, *units.from_log(db, id_))
    found = {each for trace in traces for each in privacy_units.of_trace(db, keys, trace)}
    aliases = (alias_mark(keys, "log", id_), alias_mark(keys, "span trace", trace_id))
    found |= privacy_units.of_marks(db, aliases)
    conversation = privacy_units.of_conversation(db, keys, id_)
    return sorted(found if conversation is None else found | {conversation})


def _of_conversation(home: Home, id_: str, found: list[int], *, is_subject: bool = False) -> UnitHistory:
    db, chosen = home.db, (json.dumps(found),)
    budgets = db.execute(
        f"SELECT spent, epsilon, delta FROM privacy_units WHERE id {_AMONG}", chosen
    ).fetchall()
    traces = db.value(f"SELECT count(*) FROM units WHERE privacy_unit {_AMONG}", chosen)
    spent = max(entries.epsilon(rho, delta) for rho, _, delta in budgets)
    limit = min(epsilon for _, epsilon, _ in budgets)
    lines = _folded(Evidence(db).listings(_entries_charged(db, found)))
    has_several_budgets = is_subject and len(found) > 1

    notes = []
    if not traces:
        notes.append("Its traces have been erased. Only a keyed hash of its id, and what it spent, remain.")
    if has_several_budgets:
        # One person in several conversations is a group, whose √ρ add up.
        together = round(sum(math.sqrt(rho) for rho, _, _ in budgets) ** 2)
        spent = entries.epsilon(together, min(delta for _, _, delta in budgets))
        notes.append(f"The subject has {len(found):,} conversations, and the ε is for all of them together.")
    elif len(found) > 1:
        notes.append(f"{len(found)} conversations go by this id. The ε is the highest of theirs.")
    elif traces > 1:
        notes.append(f"The answer is for all {traces:,} traces that share its budget.")
    if not is_subject and db.value(f"SELECT 1 FROM spend_transfers WHERE target {_AMONG}", chosen):
        notes.append("It was also stored under another id, and the answer covers both.")
    if not limit:
        notes.append(
            "It counts as spent because of a restore, an export or a break in the record, and is not used "
            "again. If another node has held it, ask that node too."
        )
    elif _has_break(db):
        notes.append(
            "It arrived after a break in the record. If it was also here before, that use is not shown."
        )

    affected: bool | None = None
    if lines:
        messages = wording.counted(sum(line.entries for line in lines), "noised message")
        affected = True
        answer = (
            f"Yes. It took part in {messages}, at ε {wording.cost_of(spent)} in all. None holds its text."
        )
    elif spent or not limit:
        answer = "Unknown. No entry here names it, but the node does not have the whole record of its use."
    elif _may_go_on_in_a_used_one(db, found):
        answer = "Unknown. It was not used itself, but a conversation that begins with the same words was."
        notes.append("Ask by the id of a later record of the conversation.")
    elif not traces:
        affected, answer = False, "No. It was erased before it was used."
    else:
        affected, answer = False, f"No. {_why_unused(home, found)}"
    return UnitHistory(id_, affected, answer, lines, spent, None if has_several_budgets else limit, notes)


def _may_go_on_in_a_used_one(db: Database, found: list[int]) -> bool:
    others = json.dumps(sorted(chains.possible_continuations(db, found)))
    return bool(db.value(f"SELECT 1 FROM privacy_units WHERE spent > 0 AND id {_AMONG} LIMIT 1", (others,)))


def _entries_charged(db: Database, found: list[int]) -> list[int]:
    """Follow its spend back through merges and copies, each as far as the entry at which it was made."""
    reach: dict[int, int] = {}
    pending = [(privacy_unit, ledger.size(db)) for privacy_unit in found]
    while pending:
        privacy_unit, last = pending.pop()
        if reach.get(privacy_unit, -1) < last:
            reach[privacy_unit] = last
            earlier = "SELECT source, min(after_entry, ?) FROM spend_transfers WHERE target = ?"
            pending += db.execute(earlier, (last, privacy_unit))
    query = """SELECT number FROM roster_units CROSS JOIN rosters ON id = roster
               CROSS JOIN ledger ON charged_to = commitment WHERE privacy_unit = ? AND number <= ?"""
    return [number for held in reach.items() for (number,) in db.execute(query, held)]


def _why_unused(home: Home, found: list[int]) -> str:
    db, skills, private = home.db, home.skills(), False
    db.sql.register_function(lifetime_rho, deterministic=True)
    for privacy_unit in found:
        query = "SELECT DISTINCT skill, privacy_level, visibility FROM units WHERE privacy_unit = ?"
        for skill, *settings in db.execute(query, (privacy_unit,)).fetchall():
            policy, private = skills.policy(skill), private or "private" in settings
            channel = Channel.GRADIENT if policy.sends_gradients else Channel.PATTERN
            if (policy.sends_gradients or policy.sends_patterns) and db.value(
                f"SELECT 1 FROM privacy_units WHERE id = :unit AND {channel.value}",
                {"unit": privacy_unit, "skill": skill, "rho": 1},
            ):
                return f"It has not been used yet. The skill {skill} may use it for {policy.describe()}."
    if private:
        return "It is private, so nothing about it can leave."
    return "Its privacy level and visibility, with its skill's, let nothing about it leave."


def _of_authored(db: Database, id_: str) -> UnitHistory:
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
        return UnitHistory(id_, True, answer, _folded([*hosted, *sent]))
    if documents and unit is None:
        notes.append("If it was imported from a document, see also `kp-node audit log --kind document`.")

    if sent:
        names = {each.record.entry for each in sent}
        withdrawals = selection.listings(db, Filter(kind="withdrawal"))
        lines = _folded([*sent, *(each for each in withdrawals if each.record.entry in names)])
        if all(each.state in (State.WAITING, State.REFUSED) and not each.received_at for each in sent):
            answer = "Unknown. Its approved text was listed for sending, but the pool has not confirmed it."
            return UnitHistory(id_, None, answer, lines, notes=notes)
        answer = "Yes. Its text left as an operator approved it. No noise protects it, and ε does not apply."
        return UnitHistory(id_, True, answer, lines, notes=notes)
    if unit is None:
        if stored:
            return UnitHistory(id_, False, "No. It is a copy of an entry in the pool, and came from outside.")
        if (contributions or documents) and _has_erased(db):
            answer = "Unknown. It is not stored, and erasing a unit also erases its link to the ledger."
            return UnitHistory(id_, None, answer, notes=["See `kp-node audit log --kind authored`.", *notes])
        if not _has_break(db):
            return UnitHistory(id_, False, "No. This node has sent no unit with this id.")
        return _of_unknown_id(db, id_)
    if _has_break(db):
        answer = "Unknown. No entry names it, but the record has a break, and entries may have been lost."
        return UnitHistory(id_, None, answer, notes=notes)
    if (unit["privacy_level"], unit["visibility"]) != ("aggregated", "network"):
        why = f"With level {unit['privacy_level']} and visibility {unit['visibility']}, it cannot leave."
    elif db.value("SELECT 1 FROM approvals WHERE unit = ?", (unit["seq"],)):
        why = "An operator has approved its text, which leaves with the next release."
    else:
        why = "No operator has approved its text."
    return UnitHistory(id_, False, f"No. {why}", notes=notes)


def _of_unknown_id(db: Database, id_: str) -> UnitHistory:
    """It may be a name, an address or an id from another system, which stands in traces that were used."""
    if _has_break(db):
        return UnitHistory(id_, None, "Unknown. This id is not on record, but the record has a break.")
    sent = "SELECT 1 FROM ledger WHERE charged_to NOT NULL OR kind IN ('authored', 'document') LIMIT 1"
    if not db.value(sent):
        return UnitHistory(id_, False, "No. Nothing from any trace or document has left this node.")
    notes = [
        f"To find the traces that hold this text, run {_search_for(id_)}, and ask about each one's id.",
        "To ask about a person, give their traces a subject id and use --subject.",
    ]
    if _has_erased(db):
        notes.append("Erased traces cannot be searched. Ask by the id of the conversation or of its unit.")
    answer = "Unknown. The node has no such id on record, but this text may stand in something that was used."
    return UnitHistory(id_, None, answer, notes=notes)


def _search_for(text: str) -> str:
    return f"`kp-node search --mode words -- {shlex.quote(text)}`"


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
