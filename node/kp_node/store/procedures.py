"""The versions of SOPs, and the documents that they came from. Erasing an SOP takes both with it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kp_node.store.units import OWN
from kp_proto.clock import timestamp
from kp_proto.errors import NotFoundError
from kp_proto.units import ExpertSOP
from kp_runtime.database import Database

_SEQ = "(SELECT seq FROM units WHERE id = :id)"


@dataclass(frozen=True)
class Version:
    number: int
    saved_at: str
    made_by: str
    """`rules`, a provider and its model, `edit`, or `ingest` for an SOP as it arrived by another way."""
    file: str | None
    warnings: list[str]


def versions(db: Database, id_: str) -> list[Version]:
    """Oldest first, each with its import's warnings. An SOP that was never imported or edited has none."""
    query = f"""SELECT number, saved_at, made_by, file, warnings FROM sop_versions
                WHERE unit = {_SEQ} ORDER BY number"""
    return [Version(**row | {"warnings": json.loads(row["warnings"])}) for row in db.rows(query, {"id": id_})]


def content(db: Database, id_: str, number: int) -> ExpertSOP:
    query = f"SELECT json FROM sop_versions WHERE unit = {_SEQ} AND number = :number"
    if (text := db.value(query, {"id": id_, "number": number})) is None:
        raise NotFoundError(f"{id_} has no version {number}: see `kp-node sop versions`")
    return ExpertSOP.model_validate_json(text)


def add_version(db: Database, id_: str, made_by: str, file: str | None, warnings: Sequence[str]) -> None:
    """Keep the SOP as it is stored now."""
    db.execute(
        f"""INSERT INTO sop_versions
            SELECT seq, (SELECT count(*) + 1 FROM sop_versions WHERE unit = seq),
                   :now, :by, :file, :warnings, json
            FROM bodies WHERE seq = {_SEQ}""",
        {"id": id_, "now": timestamp(), "by": made_by, "file": file, "warnings": json.dumps(list(warnings))},
    )


def add_source(db: Database, id_: str, source: str, *, imported: bool) -> None:
    db.execute(
        """INSERT INTO sop_sources SELECT :source, seq, :imported FROM units WHERE id = :id
           ON CONFLICT DO UPDATE SET imported = max(imported, excluded.imported)""",
        {"id": id_, "source": source, "imported": imported},
    )


def imported_from(db: Database, source: str) -> str | None:
    query = "SELECT id FROM sop_sources JOIN units ON seq = unit WHERE source = ? AND imported ORDER BY seq"
    found: str | None = db.value(query, (source,))
    return found


def listing(db: Database) -> list[dict[str, Any]]:
    """This organisation's SOPs, oldest first."""
    return db.rows(
        f"""SELECT id, json ->> '$.name' AS name,
                   (SELECT max(number) FROM sop_versions WHERE unit = seq) AS version,
                   json_array_length(json, '$.decision_tree') AS steps, skill, privacy_level, visibility
            FROM units INDEXED BY authored_units JOIN bodies USING (seq)
            WHERE privacy_unit IS NULL AND type = 'ExpertSOP' AND {OWN} ORDER BY seq"""
    )


def seq_of(db: Database, sop_id: str) -> int:
    return int(db.value("SELECT seq FROM units WHERE id = ?", (sop_id,)))


def set_skill(db: Database, sop_id: str, skill: str | None) -> None:
    """This voids the SOP's approval, even if the skill is the same."""
    db.execute("UPDATE units SET skill = ? WHERE id = ?", (skill, sop_id))


def set_privacy(db: Database, sop_id: str, level: str, visibility: str) -> None:
    """The operator's own choice, which may loosen."""
    db.execute(
        """UPDATE units SET (privacy_level, visibility, own_privacy_level, own_visibility) = (?1, ?2, ?1, ?2)
           WHERE id = ?3""",
        (level, visibility, sop_id),
    )
