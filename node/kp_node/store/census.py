"""Counts of what the organisation itself has stored. The mirror of the pool is left out."""

from collections import Counter, defaultdict

from kp_node.base.policy import Policy
from kp_node.store import pool, units
from kp_proto.levels import Visibility, common_level, strictest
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
    wider = ", ".join(f"'{each}'" for each in Visibility if strictest(each, policy.visibility) != each)
    counts: tuple[int, int, int] = db.execute(
        f"""SELECT count(*) FILTER (WHERE privacy_level != common_level(privacy_level, ?1)
                                    OR visibility IN ({wider})),
                   count(*) FILTER (WHERE privacy_level = ?1 AND visibility = ?2), count(*)
            FROM units WHERE skill = ?3 AND owner IS NOT ?4""",
        (policy.privacy_level, policy.visibility, skill, pool.OWNER),
    ).fetchall()[0]
    return counts


def budgets(db: Database) -> list[tuple[float, float, int, int]]:
    """Each ε, δ and spend that occur together, and in how many privacy units. Erased ones keep theirs."""
    query = (
        "SELECT epsilon, delta, spent, count(*) FROM privacy_units WHERE merged_into IS NULL GROUP BY 1, 2, 3"
    )
    return db.execute(query).fetchall()
