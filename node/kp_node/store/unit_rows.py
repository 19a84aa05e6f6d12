"""The statements that store an arriving unit, or change the stored copy that it meets."""

from dataclasses import dataclass

from kp_node.base.policy import Policy
from kp_node.store.sealing import new_key, seal
from kp_node.store.units import log_id_of
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.units import Unit
from kp_runtime.database import Database


@dataclass(frozen=True)
class UnitRow:
    """What is known of a stored unit without reading its body."""

    seq: int
    owner: str | None
    skill: str | None
    digest: bytes
    privacy_unit: int | None
    audience: str


def find(db: Database, unit_id: str) -> UnitRow | None:
    query = "SELECT seq, owner, skill, digest, privacy_unit, audience FROM units WHERE id = ?"
    return next((UnitRow(*row) for row in db.execute(query, (unit_id,)).fetchall()), None)


def insert(
    db: Database,
    unit: Unit,
    *,
    skill: str | None,
    owner: str | None,
    privacy_unit: int | None,
    policy: Policy,
    own_level: PrivacyLevel | None,
    own_visibility: Visibility | None,
    digest: bytes,
    stored_at: str,
) -> int:
    """Store a new unit with its body, and return its seq."""
    metadata = unit.metadata
    inserted = db.execute(
        """INSERT INTO units (id, type, skill, owner, privacy_unit, privacy_level, visibility,
                              own_privacy_level, own_visibility, digest, stored_at,
                              domain, quality, agent, log_id)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (
            *(unit.id, unit.type, skill, owner, privacy_unit),
            *(policy.privacy_level, policy.visibility, own_level, own_visibility),
            *(digest, stored_at, metadata.task_domain, metadata.quality_score),
            *(owner or metadata.agent_id, log_id_of(unit)),
        ),
    )
    seq = inserted.lastrowid or 0
    key = new_key()
    db.execute("INSERT INTO body_keys VALUES (?, ?)", (seq, key))
    db.execute("INSERT INTO sealed_bodies VALUES (?, ?)", (seq, seal(key, unit.to_json())))
    return seq


def set_skill(db: Database, seq: int, skill: str | None) -> None:
    db.execute("UPDATE units SET skill = ? WHERE seq = ?", (skill, seq))


def set_digest(db: Database, seq: int, digest: bytes, log_id: str | None) -> None:
    db.execute(
        "UPDATE units SET digest = ?, log_id = coalesce(?, log_id) WHERE seq = ?", (digest, log_id, seq)
    )
