"""The effective privacy of stored units. A channel only closes, unless the operator asks (promise 2)."""

from kp_node.base.policy import Policy
from kp_proto.levels import PrivacyLevel, Visibility, both, common_level, level_within, strictest
from kp_runtime.database import Database

# Each gives a unit's new level and visibility, from the parameters of the same names.
_UNDER_POLICY = "common_level(privacy_level, :privacy_level), strictest(visibility, :visibility)"
_UNDER_LABEL = "level_within(privacy_level, :privacy_level, :visibility), strictest(visibility, :visibility)"
_AFRESH = """level_within(:privacy_level, coalesce(own_privacy_level, 'aggregated'),
                          coalesce(own_visibility, 'network')),
             strictest(coalesce(own_visibility, 'network'), :visibility)"""

_IN_RUNS = "id IN (SELECT unit_id FROM run_skills JOIN runs ON runs.id = run WHERE run_skills.skill = :which)"


def tighten_skill(db: Database, skill: str, policy: Policy) -> None:
    """Apply a skill's policy to the units that are filed under it, and to those that it also restricts."""
    _tighten(db, _UNDER_POLICY, "skill = :which", skill, policy)
    _tighten(db, _UNDER_LABEL, _IN_RUNS, skill, policy)
    for (seq,) in db.execute("SELECT unit FROM other_skills WHERE skill = ?", (skill,)).fetchall():
        restrict_by(db, seq, skill, policy)


def restrict_by(db: Database, seq: int, skill: str, policy: Policy) -> None:
    """Hold a unit to a second skill, now and whenever that is tightened. It counts as the unit's label."""
    db.execute("INSERT OR IGNORE INTO other_skills VALUES (?, ?)", (skill, seq))
    tighten_own(db, seq, policy.privacy_level, policy.visibility)
    _tighten(db, _UNDER_LABEL, "seq = :which", seq, policy)


def tighten_unit(db: Database, seq: int, policy: Policy) -> None:
    _tighten(db, _UNDER_POLICY, "seq = :which", seq, policy)


def tighten_own(db: Database, seq: int, level: PrivacyLevel, visibility: Visibility) -> None:
    """The unit itself asks for these settings, so no later change to its skill undoes them."""
    _set(db, _UNDER_LABEL, "seq = :which", {"privacy_level": level, "visibility": visibility, "which": seq})
    query = "SELECT own_privacy_level, own_visibility FROM units WHERE seq = ?"
    for own in db.execute(query, (seq,)).fetchall():
        label = both(own, (level, visibility)) if all(own) else (level, visibility)
        db.execute("UPDATE units SET own_privacy_level = ?, own_visibility = ? WHERE seq = ?", (*label, seq))


def reset_skill(db: Database, skill: str, policy: Policy) -> int:
    """Forget earlier, stricter policies. What a unit asked for itself still holds, and so does its ε."""
    of_skill = "IN (SELECT privacy_unit FROM units WHERE skill = ?1)"
    db.execute(f"DELETE FROM restrictions WHERE lifted_by IN (?1, '*') AND privacy_unit {of_skill}", (skill,))
    db.execute(
        f"""UPDATE privacy_units SET erased_level = 'aggregated', erased_visibility = 'network'
            WHERE id {of_skill} AND (erased_level, erased_visibility) != ('aggregated', 'network')""",
        (skill,),
    )
    # Writing again the restrictions that remain applies them again.
    db.execute(
        f"REPLACE INTO restrictions SELECT * FROM restrictions WHERE privacy_unit {of_skill}", (skill,)
    )
    return _set(db, _AFRESH, "skill = :which", policy.settings() | {"which": skill})


def _tighten(db: Database, settings: str, where: str, which: str | int, policy: Policy) -> None:
    values = policy.settings() | {"which": which}
    _set(db, settings, where, values)
    db.execute(
        f"""UPDATE privacy_units SET epsilon = min(epsilon, :epsilon), delta = min(delta, :delta)
            WHERE id IN (SELECT privacy_unit FROM units WHERE {where})
            AND (epsilon > :epsilon OR delta > :delta)""",
        values,
    )


def _set(db: Database, settings: str, where: str, values: dict[str, object]) -> int:
    db.sql.register_function(common_level, deterministic=True)
    db.sql.register_function(level_within, deterministic=True)
    db.sql.register_function(lambda one, other: strictest(one, other), name="strictest", deterministic=True)
    return db.execute(
        f"""UPDATE units SET (privacy_level, visibility) = ({settings})
            WHERE {where} AND (privacy_level, visibility) != ({settings})""",
        values,
    ).rowcount
