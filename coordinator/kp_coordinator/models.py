"""The shared models: a name and a tool list from a SKILL.md, and every version that a cycle published."""

import json
from dataclasses import dataclass
from pathlib import Path

from kp_coordinator.schema import advance_revision
from kp_proto.advisor import Shape
from kp_proto.clock import timestamp
from kp_proto.errors import KPError, NotFoundError, ValidationError
from kp_proto.limits import MAX_SKILL_BYTES
from kp_runtime.database import Database


@dataclass(frozen=True)
class Listing:
    """A model as the next cycle will offer it. `version` is None until one is published."""

    name: str
    tools: list[str]
    version: int | None
    published_at: str | None


@dataclass(frozen=True)
class Version:
    version: int
    tools: list[str]
    encoder: str
    weights: bytes


def add(database: Database, path: Path, encoder: str) -> Listing:
    """Offer a skill's model, or give it a new tool list from the next cycle on."""
    from kp_proto.skill_md import parse_skill

    path = path / "SKILL.md" if path.is_dir() else path
    with path.open("rb") as file:
        content = file.read(MAX_SKILL_BYTES + 1)
    try:
        if len(content) > MAX_SKILL_BYTES:
            raise ValidationError(f"a SKILL.md has at most {MAX_SKILL_BYTES} bytes")
        skill = parse_skill(content.decode("utf-8-sig"))
        if skill.problems:
            raise ValidationError("; ".join(map(str, skill.problems)))
        if not skill.tool_names:
            raise ValidationError("`allowed-tools` names no tool, so a model has nothing to advise")
        Shape(tuple(skill.tool_names), encoder)  # refuses a model that no node would take
    except (KPError, UnicodeDecodeError) as error:
        raise ValidationError(f"{path}: {error}") from None
    database.execute(
        "INSERT INTO models VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET tools = excluded.tools",
        [skill.name, json.dumps(list(skill.tool_names))],
    )
    return find(database, skill.name)


def listings(database: Database) -> list[Listing]:
    rows = database.execute(
        """SELECT name, models.tools, max(version), published_at
           FROM models LEFT JOIN model_versions ON model = name GROUP BY name ORDER BY name"""
    )
    return [Listing(name, json.loads(tools), *latest) for name, tools, *latest in rows]


def find(database: Database, name: str) -> Listing:
    for listing in listings(database):
        if listing.name == name:
            return listing
    raise NotFoundError(f"no model is named {name}: `kp-coordinator models list` shows them")


def latest(database: Database, name: str) -> Version | None:
    rows = database.rows(
        "SELECT version, tools, encoder, weights FROM model_versions WHERE model = ? "
        "ORDER BY version DESC LIMIT 1",
        [name],
    )
    return Version(**rows[0] | {"tools": json.loads(rows[0]["tools"])}) if rows else None


def publish(database: Database, name: str, shape: Shape, weights: bytes) -> int:
    with database.transaction():
        version = (find(database, name).version or 0) + 1
        database.execute(
            "INSERT INTO model_versions VALUES (?, ?, ?, ?, ?, ?)",
            [name, version, timestamp(), json.dumps(list(shape.tools)), shape.encoder, weights],
        )
        advance_revision(database)
    return version
