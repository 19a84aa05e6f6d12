"""Counts of what the organisation itself has stored. The mirror of the pool is left out."""

from collections import Counter, defaultdict

from kp_node.base.policy import Policy
from kp_node.store import pool, units
from kp_proto.levels import Visibility, common_level, level_within, strictest
from kp_runtime.database import Database


def traces(db: Database) -> dict[str | None, Counter[str]]:
    """For each skill, how many traces it has at each level."""
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for row in units.count_by_level(db):
        counts[row["skill"]][row["privacy_level"]] += row["units"]
    for skill, level, count in db.execute(
        """SELECT skill, privacy_level, count(*) FROM units INDEXED BY authored_units
           WHERE privacy_unit IS NULL AND owner IS NOT ? GROUP BY 1, 2""",
        (pool.OWNER,),
    ):
        counts[skill][level] -= count
    return counts


def authored(db: Database) -> int:
    query = (
        "SELECT count(*) FROM units INDEXED BY authored_units WHERE privacy_unit IS NULL AND owner IS NOT ?"
    )
    return int(db.value(query, (pool.OWNER,)))


def against(db: Database, skill: str, policy: Policy) -> tuple[int, int, int]:
    """Of a skill's units: how many a policy would tighten, how many match it, and how many there are."""
    db.sql.register_function(common_level, deterministic=True)
    [counts] = db.execute(
        f"""SELECT total(units) FILTER (WHERE privacy_level != common_level(privacy_level, ?1)
                                        OR {_wider_than(policy)}),
                   total(units) FILTER (WHERE privacy_level = ?1 AND visibility = ?2), total(units)
            FROM unit_counts WHERE skill = ?3""",
        (policy.privacy_level, policy.visibility, skill),
    ).fetchall()
    tightened, matching, stored = map(int, counts)
    return tightened, matching, stored


def tightened_as_second_skill(db: Database, skill: str, policy: Policy) -> int:
    """How many units of other skills a policy would tighten, because this skill restricts them too."""
    db.sql.register_function(level_within, deterministic=True)
    query = f"""SELECT count(*) FROM units WHERE skill IS NOT ?3 AND seq IN (
                    SELECT unit FROM other_skills WHERE skill = ?3
                    UNION SELECT seq FROM run_skills
                    JOIN runs ON runs.id = run JOIN units ON units.id = unit_id
                    WHERE run_skills.skill = ?3)
                AND (privacy_level != level_within(privacy_level, ?1, ?2) OR {_wider_than(policy)})"""
    return int(db.value(query, (policy.privacy_level, policy.visibility, skill)))


def _wider_than(policy: Policy) -> str:
    wider = ", ".join(f"'{each}'" for each in Visibility if strictest(each, policy.visibility) != each)
    return f"visibility IN ({wider})"
