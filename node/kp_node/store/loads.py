"""What a load of files asks about the units that are stored."""

from kp_runtime.database import Database

_PRIVATE_UNASKED = "privacy_level = 'private' AND own_privacy_level IS NOT 'private'"


def newest_seq(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(seq), 0) FROM units"))


def restored_at(db: Database) -> str | None:
    """When the home was last restored from a backup. Whatever is older may have spent its budget."""
    moment: str | None = db.value("SELECT value FROM facts WHERE name = 'spent_before'")
    return moment


def step_count(db: Database, unit_id: str) -> int:
    query = """SELECT json_array_length(json, '$.steps') FROM bodies
               WHERE seq = (SELECT seq FROM units WHERE id = ?)"""
    return int(db.value(query, (unit_id,)) or 0)


def count_unfiled(db: Database, after_seq: int) -> int:
    """The operator's units that are private only because they name no installed skill."""
    query = f"""SELECT count(*) FROM units WHERE seq > ? AND owner IS NULL AND {_PRIVATE_UNASKED}
                AND (skill IS NULL OR skill NOT IN (SELECT name FROM skills))"""
    return int(db.value(query, (after_seq,)))


def count_private_unasked(db: Database, skill: str) -> int:
    return int(db.value(f"SELECT count(*) FROM units WHERE skill = ? AND {_PRIVATE_UNASKED}", (skill,)))
