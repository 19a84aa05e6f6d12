"""The effective privacy of stored units. It only tightens, unless the operator asks otherwise (promise 2)."""

from kp_node.base.policy import Policy
from kp_proto.levels import PrivacyLevel, Visibility, strictest
from kp_runtime.database import Database

_TIGHTER = "strictest(privacy_level, :privacy_level), strictest(visibility, :visibility)"
_OWN = "strictest(own_privacy_level, :privacy_level), strictest(own_visibility, :visibility)"


def tighten_skill(db: Database, skill: str, policy: Policy) -> None:
    _tighten(db, "skill = :which", skill, policy)
    for (seq,) in db.execute("SELECT unit FROM other_skills WHERE skill = ?", (skill,)).fetchall():
        restrict_by(db, seq, skill, policy)


def restrict_by(db: Database, seq: int, skill: str, policy: Policy) -> None:
    """Hold a unit to a second skill, now and whenever that is tightened."""
    db.execute("INSERT OR IGNORE INTO other_skills VALUES (?, ?)", (skill, seq))
    tighten_own(db, seq, policy.privacy_level, policy.visibility)
    tighten_unit(db, seq, policy)


def tighten_unit(db: Database, seq: int, policy: Policy) -> None:
    _tighten(db, "seq = :which", seq, policy)


def tighten_own(db: Database, seq: int, level: PrivacyLevel, visibility: Visibility) -> None:
    """The unit itself asks for these settings, so no later change to its skill undoes them."""
    values: dict[str, object] = {"privacy_level": level, "visibility": visibility, "which": seq}
    _set(db, _TIGHTER, "seq = :which", values)
    db.execute(f"UPDATE units SET (own_privacy_level, own_visibility) = ({_OWN}) WHERE seq = :which", values)


def reset_skill(db: Database, skill: str, policy: Policy) -> int:
    """Forget earlier, stricter policies. What a unit asked for itself still holds, and so does its ε."""
    db.execute(
        """UPDATE privacy_units SET erased_level = 'aggregated', erased_visibility = 'network'
           WHERE id IN (SELECT privacy_unit FROM units WHERE skill = ?)
           AND (erased_level, erased_visibility) != ('aggregated', 'network')""",
        (skill,),
    )
    return _set(db, _OWN, "skill = :which", policy.settings() | {"which": skill})


def _tighten(db: Database, where: str, which: str | int, policy: Policy) -> None:
    values = policy.settings() | {"which": which}
    _set(db, _TIGHTER, where, values)
    db.execute(
        f"""UPDATE privacy_units SET epsilon = min(epsilon, :epsilon), delta = min(delta, :delta)
            WHERE id IN (SELECT privacy_unit FROM units WHERE {where})
            AND (epsilon > :epsilon OR delta > :delta)""",
        values,
    )


def _set(db: Database, settings: str, where: str, values: dict[str, object]) -> int:
    db.sql.register_function(_strictest, name="strictest", deterministic=True)
    return db.execute(
        f"""UPDATE units SET (privacy_level, visibility) = ({settings})
            WHERE {where} AND (privacy_level, visibility) != ({settings})""",
        values,
    ).rowcount


def _strictest(first: str | None, second: str) -> str:
    return strictest(first or second, second)
