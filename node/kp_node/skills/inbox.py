"""Skills that agents posted. Until the operator approves one, it changes nothing."""

import hashlib

from kp_node.home import Home
from kp_node.store import journal, posted_skills, skills
from kp_node.store.events import Event
from kp_node.store.posted_skills import PostedSkill
from kp_proto.clock import timestamp
from kp_proto.errors import Issue, KPError, NotFoundError, ValidationError
from kp_proto.limits import MAX_PENDING_SKILLS, MAX_SKILL_BYTES
from kp_proto.skill_md import parse_skill
from kp_runtime.database import Database


class InboxFullError(KPError):
    code = "INBOX_FULL"


def post(db: Database, agent: str, text: str, visibility: str) -> PostedSkill:
    """A new text never replaces a waiting one, so the operator approves the very bytes that they read."""
    if len(text.encode()) > MAX_SKILL_BYTES:
        raise ValidationError.of(Issue("skill_md_content", f"has over {MAX_SKILL_BYTES:,} bytes"))
    id_ = hashlib.sha256(f"{agent}\n{text}".encode()).hexdigest()
    posted = PostedSkill(id_, agent, parse_skill(text).name, text, visibility, timestamp())
    with db.transaction():
        waiting = {other.id: other for other in posted_skills.pending(db, agent)}
        if id_ in waiting:
            return waiting[id_]
        if len(waiting) >= MAX_PENDING_SKILLS:
            raise InboxFullError(
                f"{MAX_PENDING_SKILLS} skills from this agent already wait: see `kp-node skills pending`"
            )
        posted_skills.add(db, posted)
    return posted


def find(db: Database, which: str) -> PostedSkill:
    """The waiting skill with this id or name."""
    found = [posted for posted in posted_skills.pending(db) if which in (posted.id, posted.name)]
    if not found:
        raise NotFoundError(f"no skill {which!r} is waiting: see `kp-node skills pending`")
    if len(found) > 1:
        ids = ", ".join(posted.id for posted in found)
        raise ValidationError(f"{len(found)} waiting skills answer to {which!r}: give one of the ids {ids}")
    return found[0]


def approve(home: Home, which: str) -> PostedSkill:
    with home.db.transaction():
        posted = _take(home.db, which, "skill approved")
        skills.install(home.db, home.config.privacy, [posted.text])
    return posted


def reject(db: Database, which: str) -> PostedSkill:
    with db.transaction():
        return _take(db, which, "skill rejected")


def _take(db: Database, which: str, event: Event) -> PostedSkill:
    posted = find(db, which)
    posted_skills.delete(db, posted.id)
    journal.record(db, event, posted.id, {"agent": posted.agent})
    return posted
