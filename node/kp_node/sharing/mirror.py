"""Keeping a copy of the whole pool, so that no query ever leaves. Every entry is screened here again."""

import logging
import math

from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.ingest import arrivals
from kp_node.intake.json_text import decode
from kp_node.store import facts, pool
from kp_proto import limits
from kp_proto.errors import ProtocolError, SanitizationError, ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.pool_text import ENTRY_ID, screen_entry
from kp_proto.skill_md import Skill, parse_skill
from kp_proto.units import ExpertSOP, ToolCallPattern, parse_unit
from kp_proto.wire.pool_pb2 import KIND_SKILL, Entry, MirrorPage, MirrorRequest, Standing

log = logging.getLogger(__name__)

_BATCH = 200  # entries stored in one transaction


def mirror(home: Home, coordinator: Coordinator) -> None:
    db = home.db
    for _ in range(limits.MAX_POOL_ENTRIES // _BATCH):
        epoch, cursor = facts.read(db, "mirror") or ("", 0)
        request = MirrorRequest(epoch=bytes.fromhex(epoch), cursor=cursor)
        page = coordinator.call("Pool/Mirror", request, MirrorPage)
        if page.epoch != request.epoch:
            pool.remove(
                db, [entry.id for entry in pool.entries(db)] + [skill["id"] for skill in pool.skills(db)]
            )
        for start in range(0, len(page.entries), _BATCH):
            _apply(home, list(page.entries[start : start + _BATCH]))
        # The cursor moves last. After a crash the page is applied again, which changes nothing.
        for name, value in (
            ("mirror", [page.epoch[:32].hex(), page.cursor]),
            ("standing", _standing(page.standing)),
        ):
            if facts.read(db, name) != value:
                facts.write(db, name, value)
        if not page.more:
            break


def verified(entry: Entry) -> ToolCallPattern | ExpertSOP | Skill:
    """Raises SanitizationError or ValidationError for an entry that must not reach an agent's prompt."""
    # The coordinator adds validators to what was contributed.
    if len(entry.content.encode()) > 2 * limits.MAX_CONTRIBUTION_BYTES:
        raise ValidationError("it is too large")
    if not ENTRY_ID.fullmatch(entry.id):
        raise ValidationError("its id is malformed")
    found = parse_skill(entry.content) if entry.kind == KIND_SKILL else parse_unit(decode(entry.content))
    screen_entry(entry.kind, entry.content)
    if isinstance(found, Skill):
        return found
    if not isinstance(found, ToolCallPattern | ExpertSOP) or found.id != entry.id:
        raise ValidationError("it is not the pattern or procedure that its id names")
    found.metadata.privacy_level, found.metadata.visibility = PrivacyLevel.AGGREGATED, Visibility.NETWORK
    found.metadata.agent_id = None
    return found


def _apply(home: Home, entries: list[Entry]) -> None:
    db, gone, units, skills = home.db, [], [], []
    for entry in entries:
        try:
            found = verified(entry) if entry.content else None
        except (SanitizationError, ValidationError) as error:
            log.warning("left out the pool entry %s: %s", entry.id[:60], error)
            found = None
        if found is None:
            gone.append(entry.id)
        elif isinstance(found, Skill):
            skills.append((entry.id, found.name, entry.content))
        else:
            units.append(found)
    with db.transaction():
        pool.remove(db, gone)
        for skill in skills:
            pool.save_skill(db, *skill)
        for entry in entries:
            if entry.id not in gone:
                vote = entry.own_vote if entry.HasField("own_vote") else None
                pool.save_marks(db, entry.id, pool.Marks(entry.own, vote, entry.votes_against))
        arrivals.add(home, units, owner=pool.OWNER, replace=True)
        if pool.size(db) > limits.MAX_POOL_ENTRIES:
            raise ProtocolError(f"the coordinator's pool has more than {limits.MAX_POOL_ENTRIES:,} entries")


def _standing(standing: Standing) -> dict[str, object]:
    if not all(map(math.isfinite, (standing.score, *(award.delta for award in standing.history)))):
        raise ProtocolError("the coordinator's score is not a number")
    history = [
        {"timestamp": award.time, "delta": award.delta, "reason": award.reason} for award in standing.history
    ]
    return {"score": standing.score, "tier": standing.tier, "history": history}
