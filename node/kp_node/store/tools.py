"""Tool definitions: each skill's own, each shared model's, and what the node has agreed between them."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kp_proto.tools import Tool, definition_digest, dump_tools, parse_tools
from kp_proto.units import ReasoningTrace, load_unit
from kp_runtime.database import Database


class Sources(NamedTuple):
    """Small values that change whenever a skill's tools, its model's or their mapping do."""

    skill_md: str | None
    own_digest: bytes | None
    model_digest: bytes | None
    trained_version: int | None
    agreed_tools: str | None
    reviewed: int | None
    matches: str | None


def sources(db: Database, name: str) -> Sources:
    (row,) = db.execute(
        """SELECT (SELECT text FROM skills WHERE name = ?1),
                  (SELECT digest FROM skill_tools WHERE skill = ?1),
                  (SELECT digest FROM model_definitions WHERE name = ?1),
                  (SELECT version FROM shared_models WHERE name = ?1),
                  tools, reviewed, matches
           FROM (SELECT 1) LEFT JOIN model_agreements ON name = ?1""",
        (name,),
    ).fetchall()
    return Sources(*row)


def read_own(db: Database, skill: str) -> tuple[Tool, ...] | None:
    stored = db.value("SELECT tools FROM skill_tools WHERE skill = ?", (skill,))
    return None if stored is None else parse_tools(stored)


def save_own(db: Database, skill: str, tools: Sequence[Tool]) -> None:
    """With no tools, the skill goes back to the names in its `allowed-tools`."""
    if not tools:
        db.execute("DELETE FROM skill_tools WHERE skill = ?", (skill,))
        return
    text = dump_tools(tools)
    digest = hashlib.sha256(text.encode()).digest()
    db.execute("INSERT OR REPLACE INTO skill_tools VALUES (?, ?, ?)", (skill, digest, text))


def model_digests(db: Database) -> dict[str, bytes]:
    return dict(db.execute("SELECT name, digest FROM model_definitions ORDER BY name").fetchall())


def read_model(db: Database, name: str) -> tuple[str, tuple[Tool, ...]] | None:
    """A model's SKILL.md, which may be empty, and its tools."""
    rows = db.execute("SELECT skill_md, tools FROM model_definitions WHERE name = ?", (name,)).fetchall()
    return (rows[0][0], parse_tools(rows[0][1])) if rows else None


def save_model(db: Database, name: str, skill_md: str, tools: Sequence[Tool]) -> None:
    """The first tool list that the node sees is remembered, so that a later one needs acceptance."""
    text = dump_tools(tools)
    with db.transaction():
        db.execute(
            "INSERT OR REPLACE INTO model_definitions VALUES (?, ?, ?, ?)",
            (name, definition_digest(skill_md, text), skill_md, text),
        )
        db.execute(
            "INSERT OR IGNORE INTO model_agreements (name, tools) VALUES (?, ?)",
            (name, json.dumps([tool.name for tool in tools])),
        )


def drop_model(db: Database, name: str) -> None:
    """A skill keeps its agreement, or a coordinator could clear it by withdrawing the model for a moment."""
    with db.transaction():
        db.execute("DELETE FROM model_definitions WHERE name = ?", (name,))
        db.execute(
            "DELETE FROM model_agreements WHERE name = ? AND name NOT IN (SELECT name FROM skills)", (name,)
        )


def save_agreement(
    db: Database, name: str, tools: Sequence[str], matches: Mapping[str, str | None], *, reviewed: bool = True
) -> None:
    db.execute(
        "INSERT OR REPLACE INTO model_agreements VALUES (?, ?, ?, ?)",
        (name, json.dumps(tools), reviewed, json.dumps(matches)),
    )


def newest_traces(db: Database, skill: str, count: int) -> Iterator[str]:
    """Newest first, each read only when it is asked for."""
    query = "SELECT seq FROM units WHERE skill = ? AND privacy_unit ORDER BY seq DESC LIMIT ?"
    for (seq,) in db.execute(query, (skill, count)).fetchall():
        if text := db.value("SELECT json FROM bodies WHERE seq = ?", (seq,)):
            yield text


def every_trace(db: Database) -> Iterator[ReasoningTrace]:
    query = "SELECT json FROM units JOIN bodies USING (seq) WHERE privacy_unit ORDER BY seq"
    units = (load_unit(text) for (text,) in db.execute(query))
    return (unit for unit in units if isinstance(unit, ReasoningTrace))
