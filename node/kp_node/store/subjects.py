"""The people whom conversations are about, known by keyed hashes of their ids."""

from kp_node.base.keys import Keys
from kp_node.base.policy import Policy
from kp_node.store import doubts, privacy_units
from kp_node.store.doubts import Doubt
from kp_node.store.privacy_units import IN_USE
from kp_runtime.database import Database

_WITH_UNITS = "subjects JOIN privacy_units ON id = privacy_unit"


def key_of(keys: Keys, subject_id: str) -> bytes:
    return keys.privacy_unit_key("subject", subject_id.strip())


def privacy_units_of(db: Database, key: bytes) -> list[int]:
    """Those of all the subject's conversations, stored or erased."""
    query = f"SELECT DISTINCT {IN_USE} FROM {_WITH_UNITS} WHERE subjects.key = ? ORDER BY 1"
    return [found for (found,) in db.execute(query, (key,))]


def add(db: Database, key: bytes, privacy_unit: int, policy: Policy, *, one_budget: bool) -> int:
    """Note a conversation of the subject, and return the privacy unit that it then has.

    Once a subject has had one budget, each of its conversations draws on that, under any skill.
    """
    db.execute("INSERT OR IGNORE INTO subjects VALUES (?, ?)", (key, privacy_unit))
    if (shared := privacy_units.of_key(db, key)) is not None:
        return privacy_units.merge(db, (shared, privacy_unit))
    return _unite(db, key, policy) if one_budget else privacy_unit


def protect(db: Database, seq: int, subject_id: str | None, keys: Keys, policy: Policy) -> None:
    """Make the subject the privacy unit of one stored trace."""
    if subject_id and subject_id.strip():
        _unite(db, key_of(keys, subject_id), policy)
    else:
        doubts.make_private(db, seq, Doubt.SUBJECT)


def protect_stored(db: Database, skill: str, policy: Policy) -> None:
    """Make the subject the privacy unit of a skill's stored traces. Those without one become private."""
    of_skill = """SELECT seq, privacy_unit FROM units WHERE privacy_unit AND (
        skill = :skill OR seq IN (SELECT unit FROM other_skills WHERE skill = :skill)
        OR id IN (SELECT unit_id FROM run_skills JOIN runs ON runs.id = run WHERE skill = :skill))"""
    keys = f"""SELECT DISTINCT subjects.key FROM {_WITH_UNITS}
               WHERE {IN_USE} IN (SELECT privacy_unit FROM ({of_skill}))"""
    for (key,) in db.execute(keys, {"skill": skill}).fetchall():
        _unite(db, key, policy)
    unknown = f"SELECT seq FROM ({of_skill}) WHERE privacy_unit NOT IN (SELECT {IN_USE} FROM {_WITH_UNITS})"
    for (seq,) in db.execute(unknown, {"skill": skill}).fetchall():
        doubts.make_private(db, seq, Doubt.SUBJECT)


def _unite(db: Database, key: bytes, policy: Policy) -> int:
    shared, _ = privacy_units.open_(db, key, policy)
    return privacy_units.merge(db, (shared, *privacy_units_of(db, key)))
