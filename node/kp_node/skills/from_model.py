"""Taking a shared model as one of the node's own skills."""

from collections.abc import Sequence
from shlex import quote
from typing import Any

from kp_node.base.policy import DEFAULT_DELTA, DEFAULT_EPSILON
from kp_node.home import Home
from kp_node.skills.mapping import tools_of
from kp_node.skills.skill_files import front_matter
from kp_node.store import models, skills, tools
from kp_proto.errors import ConflictError, NotFoundError, ValidationError
from kp_proto.screening import screen_text
from kp_proto.skill_md import parse_skill, with_settings
from kp_proto.tools import Tool
from kp_runtime.database import Database


def model_files(db: Database, name: str) -> tuple[str, tuple[Tool, ...]]:
    """A SKILL.md with which a member trains this model, and the model's tools.

    The coordinator wrote the text, and is not trusted with privacy (promise 4). So the level and visibility
    are set here, its ε and δ hold only where they are below the defaults, it grants no tool permission to
    run, and agents get to read it only if it passes screening.
    """
    defined = tools_of(db, name).model
    if not defined:
        raise NotFoundError(
            f"no shared model named {name!r} has reached this node: see `kp-node models list`"
        )
    text, _ = tools.read_model(db, name) or ("", ())
    theirs = parse_skill(text or front_matter(name, f"The federation's shared model {name}"))
    if theirs.name != name:
        raise ValidationError(f"the coordinator's SKILL.md for {name!r} is of another skill")
    settings = {
        "domain": theirs.kp.domain,
        "delta": theirs.kp.delta and min(theirs.kp.delta, DEFAULT_DELTA),
        "epsilon": theirs.kp.epsilon and min(theirs.kp.epsilon, DEFAULT_EPSILON),
        "visibility": "org",
        "privacy_level": "federated",
        "knowledge_capture": True,
    }
    ours = front_matter(name, theirs.description, theirs.version) + theirs.body
    screen_text(f"{theirs.description}\n{ours}", f"The coordinator's SKILL.md for {name}")
    return with_settings(ours, {key: value for key, value in settings.items() if value}), defined


def install_model(home: Home, name: str, own_tools: Sequence[Tool] | None = None) -> None:
    """Install the model's SKILL.md as a federated skill. Without `own_tools`, its tools are the model's."""
    db = home.db
    with db.transaction():
        text, defined = model_files(db, name)
        installed = home.skills().installed.get(name)
        if installed and installed.text != text:
            raise ConflictError(
                f"this node has its own skill named {name!r}: to train the model with it, "
                "see `kp-node skills set` and `kp-node tools list`"
            )
        skills.install(db, home.config.privacy, [text])
        if own_tools is not None or not installed:
            tools.save_own(db, name, defined if own_tools is None else own_tools)


def describe_models(home: Home) -> list[dict[str, Any]]:
    versions, skills_now, described = models.shared_versions(home.db), home.skills(), []
    for name in sorted(versions.keys() | tools.model_digests(home.db).keys()):
        defined = tools_of(home.db, name)
        if name not in skills_now.installed:
            state = f"no skill of this name: `kp-node skills add --model {quote(name)}` takes it"
        elif not skills_now.policy(name).sends_gradients:
            state = "its skill is not federated"
        else:
            state = defined.problem or "accepted"
        counts = {"tools": len(defined.model), "own_tools": len(defined.own), "mapped": len(defined.mapping)}
        described.append({"name": name, "version": versions.get(name), **counts, "state": state})
    return described
