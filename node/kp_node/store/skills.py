"""The skills that the operator installed, and the step that applies their policy to what is stored."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from kp_node.base.policy import Ceiling, Policy, policy_of, policy_without_skill, tightest
from kp_node.store import journal, levels, subjects
from kp_proto.errors import NotFoundError, ValidationError
from kp_proto.skill_md import Skill, parse_skill, with_settings
from kp_proto.skill_settings import PrivacyUnit
from kp_proto.units import GENERAL_DOMAIN
from kp_runtime.database import Database

parse = lru_cache(maxsize=4096)(parse_skill)


@dataclass(frozen=True)
class InstalledSkill:
    text: str
    skill: Skill
    operator: Ceiling
    policy: Policy

    @property
    def domain(self) -> str:
        return self.skill.kp.domain or GENERAL_DOMAIN

    @property
    def protects_subjects(self) -> bool:
        return self.skill.kp.privacy_unit is PrivacyUnit.SUBJECT


@dataclass(frozen=True)
class Skills:
    """Every installed skill at one moment."""

    installed: Mapping[str, InstalledSkill]
    without_skill: Policy

    def policy(self, name: str | None) -> Policy:
        return self.installed[name].policy if name and name in self.installed else self.without_skill

    def require(self, name: str) -> InstalledSkill:
        if name not in self.installed:
            raise NotFoundError(f"no skill is named {name!r}: see `kp-node skills list`")
        return self.installed[name]


def read(db: Database, node: Ceiling) -> Skills:
    return _read(db, node)[0]


def apply_policy(db: Database, node: Ceiling) -> Skills:
    """Read the skills, first tightening the stored units of any whose policy has changed (promise 2)."""
    skills, changed = _read(db, node)
    if changed:
        with db.transaction():
            skills, changed = _read(db, node)
            for name in changed:
                policy = skills.policy(name)
                _apply(db, name, policy)
                installed = skills.installed[name]
                if installed.protects_subjects:
                    subjects.protect_stored(db, name, policy)
                settings = _settings(installed)
                db.execute("UPDATE skills SET applied = ? WHERE name = ?", (json.dumps(settings), name))
                journal.record(db, "policy", name, settings)
    return skills


def install(db: Database, node: Ceiling, texts: Iterable[str]) -> None:
    """Add skills or replace their SKILL.md. What `skills set` restricted stays restricted."""
    with db.transaction():
        for text in texts:
            db.execute(
                "INSERT INTO skills (name, text) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET text = ?2",
                (parse(text).name, text),
            )
        apply_policy(db, node)


def change(db: Database, node: Ceiling, name: str, wanted: Ceiling) -> InstalledSkill:
    """Set a skill's privacy."""
    with db.transaction():
        changed = with_change(apply_policy(db, node).require(name), wanted, node)
        operator = changed.operator.model_dump_json(exclude_none=True)
        db.sql.table("skills").update(name, {"text": changed.text, "operator": operator})
        return apply_policy(db, node).installed[name]


def with_change(current: InstalledSkill, wanted: Ceiling, node: Ceiling) -> InstalledSkill:
    """The skill under the wanted settings. Where its SKILL.md is stricter than they are, it is rewritten."""
    changes, settings = wanted.model_dump(mode="json", exclude_none=True), current.skill.kp
    looser: dict[str, object] = {
        key: changes[key]
        for key in changes
        if (written := getattr(settings, key)) is not None
        and tightest(written, getattr(wanted, key)) != getattr(wanted, key)
    }
    if changes.get("privacy_level", "private") != "private" and not settings.knowledge_capture:
        looser["knowledge_capture"] = True
    if looser and current.skill.problems:
        raise ValidationError(
            f"mend the SKILL.md of {current.skill.name!r} first: {current.skill.problems[0]}"
        )
    text = with_settings(current.text, looser) if looser else current.text
    return describe(text, current.operator.model_copy(update=wanted.model_dump(exclude_none=True)), node)


def describe(text: str, operator: Ceiling, node: Ceiling) -> InstalledSkill:
    return _installed(text, operator.model_dump_json(exclude_none=True), node)


def apply_to_stored(db: Database, node: Ceiling, name: str) -> int:
    """Give a skill's stored units its present policy, even where that is looser. Returns how many changed."""
    with db.transaction():
        count = levels.reset_skill(db, name, apply_policy(db, node).require(name).policy)
        journal.record(db, "applied to stored", name, {"units": count})
        return count


def remove(db: Database, node: Ceiling, name: str) -> None:
    """Uninstall a skill. Its units stay, as private."""
    with db.transaction():
        skills = apply_policy(db, node)
        skills.require(name)
        _apply(db, name, skills.without_skill)
        db.sql.table("skills").delete(name)
        journal.record(db, "skill removed", name, {})


def _apply(db: Database, name: str, policy: Policy) -> None:
    """A queued release was drawn under the old policy, so it is not sent under the new one."""
    levels.tighten_skill(db, name, policy)
    for (number,) in db.execute(
        """DELETE FROM outbox WHERE (SELECT kind = 'patterns' AND entry ->> '$.skill' = ? FROM ledger
                                     WHERE ledger.number = outbox.number) RETURNING number""",
        (name,),
    ).fetchall():
        journal.record_refusal(db, number, "its skill's policy changed while it waited")


def _read(db: Database, node: Ceiling) -> tuple[Skills, list[str]]:
    installed, changed = {}, []
    for name, text, operator, applied in db.execute(
        "SELECT name, text, operator, applied FROM skills ORDER BY name"
    ).fetchall():
        installed[name] = _installed(text, operator, node)
        if applied != json.dumps(_settings(installed[name])):
            changed.append(name)
    return Skills(installed, policy_without_skill(node)), changed


@lru_cache(maxsize=4096)
def _installed(text: str, operator: str, node: Ceiling) -> InstalledSkill:
    skill, ceiling = parse(text), Ceiling.model_validate_json(operator)
    return InstalledSkill(text, skill, ceiling, policy_of(skill, ceiling, node))


def _settings(installed: InstalledSkill) -> dict[str, object]:
    subject = {"privacy_unit": PrivacyUnit.SUBJECT} if installed.protects_subjects else {}
    return installed.policy.settings() | subject
