"""The shared models: a SKILL.md and tool definitions each, and their latest versions.

A version number never names two contents, so a rollback publishes old weights under a new number.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kp_coordinator.base.schema import advance_revision
from kp_proto.advisor import Shape
from kp_proto.clock import timestamp
from kp_proto.errors import KPError, NotFoundError, ValidationError
from kp_proto.limits import MAX_MODEL_VERSIONS, MAX_MODELS
from kp_proto.tools import Tool, definition_digest, dump_tools
from kp_runtime.database import Database
from kp_runtime.files import read_skill_text
from kp_runtime.tool_files import TOOLS_FILE, tools_beside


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


@dataclass(frozen=True)
class ModelVersion:
    """A version without its weights. `parent` is the one that its training started from."""

    model: str
    version: int
    parent: int | None
    published_at: str
    tools: list[str]
    encoder: str
    note: str


def add(database: Database, path: Path, encoder: str) -> Listing:
    """Offer a skill's model, or give it new tools from the next cycle on."""
    from kp_proto.skill_md import parse_skill

    path = path / "SKILL.md" if path.is_dir() else path
    defined = tools_beside(path)
    try:
        text = read_skill_text(path)
        skill = parse_skill(text)
        if skill.problems:
            raise ValidationError("; ".join(map(str, skill.problems)))
        tools = defined or tuple(map(Tool, skill.tool_names))
        if not tools:
            raise ValidationError(
                f"a model needs tools to advise on: define them in a {TOOLS_FILE} beside it"
            )
        shape = Shape(tuple(tool.name for tool in tools), encoder)  # refuses a model that no node would take
        definitions = dump_tools(tools)
    except KPError as error:
        raise ValidationError(f"{path}: {error}") from None
    with database.transaction():
        if database.value("SELECT count(*) FROM models WHERE name != ?", [skill.name]) >= MAX_MODELS:
            raise ValidationError(f"a federation has at most {MAX_MODELS} models")
        database.execute(
            """INSERT INTO models (name, tools, skill_md, definitions, digest) VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT (name) DO UPDATE SET tools = ?2, skill_md = ?3, definitions = ?4, digest = ?5""",
            [skill.name, json.dumps(shape.tools), text, definitions, definition_digest(text, definitions)],
        )
        advance_revision(database)
    return find(database, skill.name)


def definition(database: Database, name: str) -> tuple[str, str]:
    """A model's SKILL.md and its tool definitions, as members fetch them."""
    rows = database.execute(
        "SELECT skill_md, definitions, tools FROM models WHERE name = ?", [name]
    ).fetchall()
    if not rows:
        raise NotFoundError("no model has this name")
    skill_md, definitions, names = rows[0]
    return skill_md, definitions or dump_tools(map(Tool, json.loads(names)))


def digests(database: Database) -> dict[str, bytes]:
    rows = database.execute("SELECT name, digest FROM models ORDER BY name").fetchall()
    return {name: digest or definition_digest(*definition(database, name)) for name, digest in rows}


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


def history(database: Database, name: str) -> list[ModelVersion]:
    """The versions that are kept, newest first."""
    find(database, name)
    rows = database.rows(
        """SELECT model, version, parent, published_at, tools, encoder, note
           FROM model_versions WHERE model = ? ORDER BY version DESC""",
        [name],
    )
    return [ModelVersion(**row | {"tools": json.loads(row["tools"])}) for row in rows]


def publish(database: Database, name: str, shape: Shape, weights: bytes, note: str = "") -> ModelVersion:
    with database.transaction():
        parent = find(database, name).version
        content = {"tools": json.dumps(shape.tools), "encoder": shape.encoder, "weights": weights}
        return _append(database, name, content | {"parent": parent, "note": note})


def republish(database: Database, name: str, version: int, note: str) -> ModelVersion:
    """Make a kept version current again. It keeps its parent, so a second rollback goes further back."""
    with database.transaction():
        (row,) = database.rows(
            "SELECT * FROM model_versions WHERE model = ? AND version = ?", [name, version]
        )
        return _append(database, name, row | {"note": f"version {version}, {note}"})


def roll_back(database: Database, name: str, version: int | None, encoder: str) -> ModelVersion:
    """Return to `version`, by default the one before the current. No cycle of it may be running."""
    with database.transaction():
        if not (kept := history(database, name)):
            raise NotFoundError(f"{name} has never been trained")
        wanted = kept[0].parent if version is None else version
        if not (target := next((record for record in kept if record.version == wanted), None)):
            missing = "no earlier version" if version is None else f"no version {version}"
            raise NotFoundError(f"{name} has {missing}: `kp-coordinator models history` shows those kept")
        if target is kept[0]:
            raise ValidationError(f"version {version} of {name} is the current one already")
        if target.encoder != encoder:
            raise ValidationError(
                f"version {target.version} of {name} needs the encoder {target.encoder}: "
                "set `encoder` in coordinator.toml to that first"
            )
        # What an interrupted cycle left grew from the version that is being given up.
        database.execute("DELETE FROM drafts WHERE cycle IN (SELECT id FROM cycles WHERE model = ?)", [name])
        return republish(database, name, target.version, "brought back by a rollback")


def _append(database: Database, name: str, columns: Mapping[str, object]) -> ModelVersion:
    version = max(find(database, name).version or 0, database.value("SELECT number FROM version_floor")) + 1
    database.execute(
        """INSERT INTO model_versions
           VALUES (:model, :version, :published_at, :tools, :encoder, :weights, :parent, :note)""",
        {**columns, "model": name, "version": version, "published_at": timestamp()},
    )
    database.execute(
        """DELETE FROM model_versions WHERE model = ?1 AND version NOT IN
           (SELECT version FROM model_versions WHERE model = ?1 ORDER BY version DESC LIMIT ?2)""",
        [name, MAX_MODEL_VERSIONS],
    )
    advance_revision(database)
    return history(database, name)[0]
