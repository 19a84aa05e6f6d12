"""Authored text on its way to the pool: scrubbed, held to the threshold, and approved byte for byte.

The queue is worked out afresh from what is stored, and an item is named by the whole hash of its bytes. So
an edit makes another item, and an approval can only ever be of what the operator was shown.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from kp_node.home import Home
from kp_node.sharing.scrubbing import Scrubbed, scrub_skill, scrub_unit
from kp_node.store import approvals, journal, pool
from kp_node.store.approvals import Approval, sha256_of
from kp_node.store.skills import InstalledSkill
from kp_proto import limits
from kp_proto.clock import timestamp
from kp_proto.errors import NotFoundError, SanitizationError, ValidationError
from kp_proto.patterns import contribution_id
from kp_proto.pool_text import screen_entry
from kp_proto.units import ReasoningTrace, load_unit
from kp_proto.wire.pool_pb2 import KIND_SKILL, KIND_UNIT, Kind
from kp_runtime.database import Database

State = Literal["waiting", "approved", "queued", "refused", "shared", "not in the pool", "held back"]


@dataclass(frozen=True)
class Item:
    source: str
    """The local unit's id, or "SKILL.md"."""
    name: str
    skill: str
    unit: int | None
    state: State
    reason: str | None = None
    scrubbed: Scrubbed | None = None
    """Absent when the level, visibility or score rules it out."""

    @property
    def id(self) -> str | None:
        return sha256_of(self.scrubbed.content) if self.scrubbed else None

    def summary(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in ("id", "state", "reason", "skill", "source", "name")}


def kind_of(unit: int | None) -> Kind:
    return KIND_SKILL if unit is None else KIND_UNIT


def queue(home: Home) -> list[Item]:
    """Every text that could leave or has left."""
    sharing = [installed for installed in home.skills().installed.values() if installed.policy.sends_patterns]
    return [item for installed in sharing for item in items_of(home, installed) if item.scrubbed]


def items_of(home: Home, installed: InstalledSkill) -> Iterator[Item]:
    """A skill's own SKILL.md and its authored units, with what holds each back."""
    skill = installed.skill
    if installed.policy.sends_patterns:
        yield _item(home, "SKILL.md", skill.name, skill.name, None, installed.text)
    for seq, id_, name, level, visibility, quality, text in approvals.candidates(home.db, skill.name):
        reasons = {
            "level": level != "aggregated",
            "visibility": visibility != "network",
            "score": quality < skill.kp.quality_threshold,
        }
        if reason := next((reason for reason, holds in reasons.items() if holds), None):
            yield Item(id_, name, skill.name, seq, "held back", reason)
        else:
            yield _item(home, id_, name, skill.name, seq, text)


def superseded(home: Home, own_entries: list[str]) -> set[str]:
    """Those of the organisation's own texts in the pool that it no longer offers as they are."""
    authored = {id_ for id_ in own_entries if approvals.was_approved(home.db, id_)}
    offered = queue(home) if authored else []
    return authored - {
        contribution_id(kind_of(item.unit), item.scrubbed.content) for item in offered if item.scrubbed
    }


def find(home: Home, id_: str) -> Item:
    for item in queue(home):
        if item.id == id_:
            return item
    raise NotFoundError(f"nothing in the queue has the id {id_!r}; an edit changes it: see `kp-node review`")


def approve(home: Home, id_: str) -> Item:
    """Allow an item's bytes to leave with the next release."""
    item = find(home, id_)
    if item.state == "held back" or item.scrubbed is None:
        raise ValidationError(f"{id_} cannot be shared: {item.reason}")
    content = item.scrubbed.content
    with home.db.transaction():
        if item not in items_of(home, home.apply_policy().require(item.skill)):
            raise ValidationError(f"{id_} has just changed: see `kp-node review`")
        entry_id = contribution_id(kind_of(item.unit), content)
        if item.state == "refused":
            approvals.revoke(home.db, entry_id)
        approvals.save(home.db, Approval(content, entry_id, item.skill, item.unit, timestamp()))
        journal.record(home.db, "approved", entry_id, {"sha256": sha256_of(content)})
    return item


def cancel(home: Home, id_: str) -> None:
    """Take back an approval that has not been acted on."""
    item = find(home, id_)
    if item.state != "approved" or item.scrubbed is None:
        remedy = ": use `kp-node pool withdraw`" if item.state == "shared" else ""
        raise ValidationError(f"{id_} is {item.state}, not approved{remedy}")
    entry_id = contribution_id(kind_of(item.unit), item.scrubbed.content)
    with home.db.transaction():
        approvals.revoke(home.db, entry_id)
        journal.record(home.db, "approval cancelled", entry_id, {})


def _item(home: Home, source: str, name: str, skill: str, unit: int | None, text: str) -> Item:
    scrubbed, reason = _prepared(kind_of(unit), text)
    if reason:
        return Item(source, name, skill, unit, "held back", reason, scrubbed)
    approval = approvals.of_content(home.db, scrubbed.content)
    return Item(source, name, skill, unit, *_state_of(home.db, approval), scrubbed)


def _state_of(db: Database, approval: Approval | None) -> tuple[State, str | None]:
    if approval is None or not approval.sent:
        return "approved" if approval else "waiting", None
    if approvals.is_queued(db, approval):
        return "queued", "it is listed in the ledger, and waits for the coordinator to take it"
    if pool.holds(db, approval.entry_id):
        return "shared", None
    if cause := journal.refusals(db).get(approval.ledger_entry or 0):
        return "refused", cause
    return "not in the pool", "it left, and was put in quarantine or removed, or has yet to be mirrored"


@lru_cache(maxsize=2048)
def _prepared(kind: Kind, text: str) -> tuple[Scrubbed, str | None]:
    if kind == KIND_SKILL:
        scrubbed = scrub_skill(text)
    else:
        unit = load_unit(text)
        assert not isinstance(unit, ReasoningTrace)
        scrubbed = scrub_unit(unit)
    return scrubbed, _objection(kind, scrubbed.content)


def _objection(kind: Kind, content: str) -> str | None:
    """Why the coordinator would refuse it."""
    if len(content.encode()) > limits.MAX_CONTRIBUTION_BYTES:
        return f"it is over {limits.MAX_CONTRIBUTION_BYTES:,} bytes"
    try:
        screen_entry(kind, content)
    except SanitizationError as error:
        return str(error)
    return None
