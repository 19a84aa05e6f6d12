"""What a change to a skill would do, worked out without making it."""

import hashlib
import json
from dataclasses import dataclass

from kp_node.base.policy import Ceiling, Policy, policy_of
from kp_node.home import Home
from kp_node.store import approvals, census, skills
from kp_node.store.skills import InstalledSkill


@dataclass(frozen=True)
class Change:
    before: InstalledSkill
    after: InstalledSkill

    @property
    def digest(self) -> str:
        """Differs if the skill or node.toml has changed since the operator was shown the effect."""
        both = [(skill.text, skill.policy.settings()) for skill in (self.before, self.after)]
        return hashlib.sha256(json.dumps(both).encode()).hexdigest()

    @property
    def loosened(self) -> list[str]:
        """The settings that would allow more than now, at once or when node.toml's ceiling is lifted."""
        before, after = chosen_policy(self.before), chosen_policy(self.after)
        within_both = before.meet(after).settings()
        return [name for name, value in after.settings().items() if value != within_both[name]]


@dataclass(frozen=True)
class Effect:
    tightened: int
    matching: int
    stricter: int
    """Stored units that stay stricter than the new policy."""
    tightened_for_good: int
    """Units of other skills that this one also restricts. `--apply-to-stored` never loosens those."""
    approvals_voided: int


def chosen_policy(skill: InstalledSkill) -> Policy:
    """The policy that a skill would have if node.toml set no ceiling."""
    return policy_of(skill.skill, skill.operator, Ceiling())


def held_back(skill: InstalledSkill) -> dict[str, object]:
    """The settings that node.toml overrules, with the values that they take once it does not."""
    present = skill.policy.settings()
    return {name: value for name, value in chosen_policy(skill).settings().items() if value != present[name]}


def of_settings(home: Home, name: str, wanted: Ceiling) -> Change:
    before = home.skills().require(name)
    return Change(before, skills.with_change(before, wanted, home.config.privacy))


def of_replacement(home: Home, text: str) -> Change | None:
    """None if no skill of that name is installed."""
    before = home.skills().installed.get(skills.parse(text).name)
    if before is None:
        return None
    return Change(before, skills.describe(text, before.operator, home.config.privacy))


def effect_of(home: Home, change: Change) -> Effect:
    before, after, name = change.before, change.after, change.before.skill.name
    tightened, matching, stored = census.against(home.db, name, after.policy)
    for_good = census.tightened_as_second_skill(home.db, name, after.policy)
    differs = (before.text, before.policy) != (after.text, after.policy)
    voided = sum(differs and approval.skill == name for approval in approvals.unsent(home.db))
    return Effect(tightened, matching, stored - tightened - matching, for_good, voided)
