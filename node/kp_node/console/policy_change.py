"""What a change to a skill's privacy would do, worked out without making it."""

import hashlib
import json
from dataclasses import dataclass

from kp_node.base.policy import Ceiling
from kp_node.home import Home
from kp_node.store import approvals, census, skills
from kp_node.store.skills import InstalledSkill

_TRIAL = "\ntrial"  # no skill can have this name


@dataclass(frozen=True)
class Change:
    wanted: Ceiling
    before: InstalledSkill
    after: InstalledSkill

    @property
    def digest(self) -> str:
        """Differs if the skill or node.toml has changed since the operator was shown the effect."""
        both = [(skill.text, skill.policy.settings()) for skill in (self.before, self.after)]
        return hashlib.sha256(json.dumps(both).encode()).hexdigest()

    @property
    def overruled(self) -> list[str]:
        """The settings that would not be as asked."""
        asked, policy = self.wanted.model_dump(exclude_none=True), self.after.policy
        return [name for name, value in asked.items() if getattr(policy, name) != value]


@dataclass(frozen=True)
class Effect:
    tightened: int
    matching: int
    stricter: int
    """Stored units that stay stricter than the new policy."""
    approvals_voided: int


def try_out(home: Home, name: str, wanted: Ceiling) -> Change:
    """Run the real change on a copy of the skill that has no units, and roll it back."""
    db = home.db
    before = home.skills().require(name)
    with db.transaction():
        db.execute(
            "INSERT INTO skills SELECT ?, text, operator, applied FROM skills WHERE name = ?", (_TRIAL, name)
        )
        after = skills.change(db, home.config.privacy, _TRIAL, wanted)
        db.sql.rollback()
    return Change(wanted, before, after)


def effect_of(home: Home, name: str, change: Change) -> Effect:
    before, after = change.before, change.after
    tightened, matching, stored = census.against(home.db, name, after.policy)
    differs = (before.text, before.policy) != (after.text, after.policy)
    voided = sum(differs and approval.skill == name for approval in approvals.unsent(home.db))
    return Effect(tightened, matching, stored - tightened - matching, voided)
