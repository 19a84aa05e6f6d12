"""Installing skills from the operator's files."""

from collections.abc import Iterable
from pathlib import Path

from kp_node.base.policy import Ceiling
from kp_node.store import skills
from kp_proto.errors import ValidationError
from kp_proto.skill_md import Skill
from kp_runtime.database import Database
from kp_runtime.files import read_skill_text


def install_files(db: Database, node: Ceiling, paths: Iterable[Path]) -> tuple[list[str], list[str]]:
    """Install each SKILL.md that can be read. Returns their names, and a line for each error."""
    found: dict[str, list[tuple[Path, str, Skill]]] = {}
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
                found.setdefault(skill.name, []).append((file, text, skill))

    texts = {}
    for name, candidates in found.items():
        file, text, skill = candidates[-1]
        if rivals := [other for other, _, rival in candidates if rival.kp != skill.kp]:
            errors.append(
                f"{file} and {rivals[0]} are both named {name!r} and differ in privacy: add just one"
            )
            continue
        texts[name] = text
        errors += (
            f"{file}: {problem} ({name} is private until this is mended)" for problem in skill.problems
        )
    skills.install(db, node, texts.values())
    return list(texts), errors
