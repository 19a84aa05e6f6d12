"""Skills that agents posted. Until the operator approves one, it changes nothing."""

import hashlib
from dataclasses import astuple, dataclass

from kp_node.home import Home
from kp_node.store import journal, skills
from kp_node.store.events import Event
from kp_proto.clock import timestamp
from kp_proto.errors import Issue, KPError, NotFoundError, ValidationError
from kp_proto.limits import MAX_PENDING_SKILLS, MAX_SKILL_BYTES
from kp_proto.skill_md import parse_skill
from kp_runtime.database import Database


class InboxFullError(KPError):
    code = "INBOX_FULL"


@dataclass(frozen=True)
class PostedSkill:
    id: str
    agent: str
    name: str
    text: str
    visibility: str
    posted_at: str


def post(db: Database, agent: str, text: str, visibility: str) -> PostedSkill:
    """A new text never replaces a waiting one, so the operator approves the very bytes that they read."""
    if len(text.encode()) > MAX_SKILL_BYTES:
        raise ValidationError.of(Issue("skill_md_content", f"has over {MAX_SKILL_BYTES:,} bytes"))
    id_ = hashlib.sha256(f"{agent}\n{text}".encode()).hexdigest()
    posted = PostedSkill(id_, agent, parse_skill(text).name, text, visibility, timestamp())
    with db.transaction():
        waiting = {other.id: other for other in pending(db, agent)}
        if id_ in waiting:
            return waiting[id_]
        if len(waiting) >= MAX_PENDING_SKILLS:
            raise InboxFullError(
                f"{MAX_PENDING_SKILLS} skills from this agent already wait: see `kp-node skills pending`"
            )
        db.execute("INSERT INTO posted_skills VALUES (?, ?, ?, ?, ?, ?)", astuple(posted))
    return posted


def pending(db: Database, agent: str | None = None) -> list[PostedSkill]:
    query = "SELECT * FROM posted_skills WHERE ?1 IS NULL OR agent = ?1 ORDER BY rowid"
    return [PostedSkill(*row) for row in db.execute(query, (agent,)).fetchall()]


def count(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM posted_skills"))


def find(db: Database, which: str) -> PostedSkill:
    """The waiting skill with this id or name."""
    found = [posted for posted in pending(db) if which in (posted.id, posted.name)]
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
    db.execute("DELETE FROM posted_skills WHERE id = ?", (posted.id,))
    journal.record(db, event, posted.id, {"agent": posted.agent})
    return posted
