"""Skills as the operator's files: a SKILL.md, and a tools.json beside it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kp_node.base.policy import Ceiling
from kp_node.store import skills, tools
from kp_proto.errors import ConflictError, ValidationError
from kp_proto.skill_md import Skill
from kp_proto.tools import Tool, dump_tools
from kp_runtime.database import Database
from kp_runtime.files import read_skill_text, write_private
from kp_runtime.tool_files import TOOLS_FILE, tools_beside


class _Found(NamedTuple):
    file: Path
    text: str
    skill: Skill


def install_files(
    db: Database, node: Ceiling, paths: Iterable[Path], own_tools: tuple[Tool, ...] | None = None
) -> tuple[list[str], list[str]]:
    """Install each SKILL.md that can be read. Returns their names, and a line for each error.

    A skill's tools are `own_tools`, or else those in the tools.json beside it. With neither, it keeps the
    definitions that it had.
    """
    found, errors = _read(paths)
    if own_tools is not None and len(found) > 1:
        raise ValidationError(f"--tools defines the tools of one skill, and {len(found)} were given")
    texts, definitions = {}, {}
    for name, candidates in found.items():
        file, text, skill = candidates[-1]
        if rivals := [other.file for other in candidates if other.skill.kp != skill.kp]:
            errors.append(
                f"{file} and {rivals[0]} are both named {name!r} and differ in privacy: add just one"
            )
            continue
        texts[name] = text
        errors += (
            f"{file}: {problem} ({name} is private until this is mended)" for problem in skill.problems
        )
        # The SKILL.md is installed all the same, because it may tighten the skill's privacy.
        try:
            definitions[name] = tools_beside(file) if own_tools is None else own_tools
        except OSError as error:
            errors.append(f"{error.filename}: {error.strerror} (the tools of {name} are unchanged)")
        except ValidationError as error:
            errors.append(f"{error} (the tools of {name} are unchanged)")
    with db.transaction():
        skills.install(db, node, texts.values())
        for name, defined in definitions.items():
            if defined is not None:
                tools.save_own(db, name, defined)
    return list(texts), errors


def front_matter(name: str, description: str, version: str | None = None) -> str:
    """The start of a new SKILL.md. A JSON string is also a YAML one."""
    fields = {"name": name, "description": description, "version": version}
    lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items() if value)
    return f"---\n{''.join(lines)}---\n"


def verify_unwritten(folder: Path) -> None:
    for path in (folder / "SKILL.md", folder / TOOLS_FILE):
        if path.exists():
            raise ConflictError(f"{path} already exists: name another folder, or remove it")


def write_files(folder: Path, skill_md: str, defined: Iterable[Tool]) -> None:
    """Write a skill's folder. No file is ever replaced."""
    verify_unwritten(folder)
    contents = {folder / "SKILL.md": skill_md, folder / TOOLS_FILE: dump_tools(defined, indent=2) + "\n"}
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        write_private(path, content.encode())


def _read(paths: Iterable[Path]) -> tuple[dict[str, list[_Found]], list[str]]:
    found: dict[str, list[_Found]] = {}
    errors: list[str] = []
    for path in paths:
        files = sorted(path.rglob("[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")) if path.is_dir() else [path]
        if not files:
            errors.append(f"{path}: this folder holds no SKILL.md")
        for file in files:
            try:
                text = read_skill_text(file)
                skill = skills.parse(text)
            except OSError as error:
                errors.append(f"{file}: {error.strerror}")
            except ValidationError as error:
                errors.append(f"{file}: {error}")
            else:
                found.setdefault(skill.name, []).append(_Found(file, text, skill))
    return found, errors
