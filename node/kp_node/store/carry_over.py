"""What a restored database takes from the one that it replaces, which knows what happened after the backup.

No text of a trace is carried over: only budgets, restrictions and the operator's decisions (promise 4).
"""

from kp_node.base.keys import Keys
from kp_node.base.policy import Policy
from kp_node.store import erased_traces, levels, privacy_units
from kp_node.store.privacy_units import IN_USE
from kp_proto.clock import timestamp
from kp_proto.levels import Label, PrivacyLevel, Visibility
from kp_proto.limits import MAX_DELTA, MAX_EPSILON
from kp_runtime.database import Database

# Tables that lead to a privacy unit: the column that names it, and the others.
_LEADING_TO_BUDGETS = {
    "conversation_marks": ("privacy_unit", "mark"),
    "subjects": ("privacy_unit", "key"),
    "restrictions": ("privacy_unit", "lifted_by, level, visibility"),
    "erased_traces": ("privacy_unit", "key, owner_key, steps_key"),
    "histories": ("chain", "path, is_last, first_call, sender, level, visibility"),
}
_DECISIONS = ("excluded_words", "skill_tools", "model_agreements", "pinned_peers", "api_keys", "users")
_SETTINGS = "privacy_level, visibility, own_privacy_level, own_visibility"


def budgets(restored: Database, replaced: Database, keys: Keys) -> None:
    """Every conversation that the replaced database knew counts as spent, under each of its ids."""
    ids = _copy_privacy_units(restored, replaced)
    for table, (link, others) in _LEADING_TO_BUDGETS.items():
        rows = (
            (ids[first], *rest) for first, *rest in replaced.execute(f"SELECT {link}, {others} FROM {table}")
        )
        places = ", ?" * len(others.split(","))
        restored.sql.conn.executemany(f"REPLACE INTO {table} ({link}, {others}) VALUES (?{places})", rows)
    restored.sql.conn.executemany(
        "REPLACE INTO erased_spans VALUES (?, ?)", replaced.execute("SELECT key, at FROM erased_spans")
    )
    traces = "SELECT id, owner, privacy_unit, own_privacy_level, own_visibility FROM units WHERE privacy_unit"
    for unit_id, owner, privacy_unit, level, visibility in replaced.execute(traces):
        if restored.value("SELECT 1 FROM units WHERE id = ?", (unit_id,)):
            continue
        # The restore loses this trace, so it is remembered as an erased one is.
        restored.execute(
            "INSERT OR IGNORE INTO erased_traces (key, owner_key, privacy_unit) VALUES (?, ?, ?)",
            (
                keys.privacy_unit_key("trace", unit_id),
                erased_traces.owner_key(keys, owner),
                ids[privacy_unit],
            ),
        )
        if level:
            privacy_units.restrict(restored, ids[privacy_unit], Label(level, visibility))


def unit_levels(restored: Database, replaced: Database) -> None:
    """A unit that has been tightened since the backup stays so."""
    for unit_id, *later in replaced.execute(f"SELECT id, {_SETTINGS} FROM units"):
        found = restored.execute(f"SELECT seq, {_SETTINGS} FROM units WHERE id = ?", (unit_id,)).fetchall()
        for seq, *earlier in found:
            level, visibility, own_level, own_visibility = later
            if own_level and later[2:] != earlier[2:]:
                levels.tighten_own(restored, seq, own_level, own_visibility)
            if later[:2] != earlier[:2]:
                policy = Policy(PrivacyLevel(level), Visibility(visibility), MAX_EPSILON, MAX_DELTA)
                levels.tighten_unit(restored, seq, policy)


def decisions(restored: Database, replaced: Database) -> None:
    """Skills, pins, keys and users are as the operator last left them."""
    last_entry = "SELECT coalesce((SELECT time FROM journal ORDER BY number DESC LIMIT 1), '')"
    if replaced.value(last_entry) < restored.value(last_entry):
        return  # the backup is the newer of the two
    skills = replaced.execute("SELECT name, text, operator FROM skills").fetchall()
    for removed in {name for (name,) in restored.execute("SELECT name FROM skills")} - {
        row[0] for row in skills
    }:
        restored.execute("UPDATE units SET privacy_level = 'private' WHERE skill = ?", (removed,))
        restored.execute("DELETE FROM skills WHERE name = ?", (removed,))
    restored.sql.conn.executemany(
        """INSERT INTO skills (name, text, operator) VALUES (?1, ?2, ?3)
           ON CONFLICT DO UPDATE SET text = ?2, operator = ?3""",
        skills,
    )
    for table in _DECISIONS:
        rows = replaced.execute(f"SELECT * FROM {table}")
        restored.execute(f"DELETE FROM {table}")
        places = ", ".join("?" * len(rows.description))
        restored.sql.conn.executemany(f"INSERT INTO {table} VALUES ({places})", rows)


def cancel_permissions(restored: Database) -> None:
    """An approval, console session or experiment may have been ended since the backup, or acted on."""
    restored.execute("DELETE FROM approvals WHERE NOT sent")
    restored.execute("UPDATE experiments SET stopped_at = ? WHERE stopped_at IS NULL", (timestamp(),))
    restored.execute("DELETE FROM console_codes")
    restored.execute("DELETE FROM console_sessions")


def _copy_privacy_units(restored: Database, replaced: Database) -> dict[int, int]:
    """Returns, for each row of the replaced database, the one that is in use for it in the restored."""
    rows = replaced.execute(f"SELECT id, key, delta, {IN_USE} FROM privacy_units").fetchall()
    insert = "INSERT OR IGNORE INTO privacy_units (key, epsilon, delta) VALUES (?, 0, ?)"
    restored.sql.conn.executemany(insert, ((key, delta) for _, key, delta, _ in rows))
    keys = {id_: key for id_, key, _, _ in rows}

    def in_use(id_: int) -> int:
        found = privacy_units.of_key(restored, keys[id_])
        assert found is not None
        return found

    for id_, _, _, merged_into in rows:
        if merged_into != id_:
            privacy_units.merge(restored, (in_use(id_), in_use(merged_into)))
    return {id_: in_use(id_) for id_ in keys}
