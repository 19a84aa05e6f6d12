"""Privacy per skill."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kp_node.cli.context import open_home
from kp_node.cli.excluded_words import exclude
from kp_node.cli.skill_draft import draft
from kp_node.cli.tools import AcceptOption, accept_unedited, warn_of_readiness
from kp_proto.errors import ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say, warn

if TYPE_CHECKING:
    from kp_node.home import Home

app = new_app("Install skills and set what each may share.")
app.command()(draft)

SkillName = Annotated[str, typer.Argument(help="The skill's name.")]
Posted = Annotated[str, typer.Argument(help="Its id or name in `skills pending`.")]


@app.command()
def add(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="SKILL.md files, or folders that hold them.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="In place of files: take this shared model as a federated skill."),
    ] = None,
    tools: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The skill's tool definitions; by default the tools.json beside it."
        ),
    ] = None,
    accept: AcceptOption = False,
    as_json: JsonOption = False,
) -> None:
    """Install skills, or replace them with a newer SKILL.md and tools.json."""
    from kp_node.skills.skill_files import install_files
    from kp_runtime.tool_files import read_tools_file

    if bool(paths) == bool(model):
        raise typer.BadParameter("give either SKILL.md files or --model NAME")
    home, own_tools = open_home(context), read_tools_file(tools) if tools else None
    if model:
        from kp_node.boundary.definitions import refresh
        from kp_node.skills.from_model import install_model

        refresh(home)
        install_model(home, model, own_tools)
        names, errors = [model], list[str]()
    else:
        names, errors = install_files(home.db, home.config.privacy, paths or (), own_tools)
    for name in names if accept else ():
        accept_unedited(home, name)
    _show(home, as_json, names)
    warn_of_readiness(home, names)
    for error in errors:
        warn(f"error: {error}")
    raise typer.Exit(bool(errors))


@app.command(name="list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show each skill's effective level, and the setting that decided it."""
    home = open_home(context)
    _show(home, as_json, None)
    if not as_json:
        installed = home.skills().installed
        for name in installed:
            for problem in installed[name].skill.problems:
                warn(f"{name} is private until its SKILL.md is mended: {problem}")
        if not installed:
            say("No skills yet, so every trace is private. Install one with `kp-node skills add SKILL.md`.")


@app.command()
def show(context: typer.Context, name: SkillName) -> None:
    """Print the node's copy of a SKILL.md."""
    sys.stdout.write(open_home(context).skills().require(name).text)


@app.command(name="set")
def set_(
    context: typer.Context,
    name: SkillName,
    privacy_level: Annotated[
        PrivacyLevel | None,
        typer.Option("--privacy-level", "--level", case_sensitive=False, help="What may leave."),
    ] = None,
    visibility: Annotated[
        Visibility | None, typer.Option(case_sensitive=False, help="Who may read its units.")
    ] = None,
    epsilon: Annotated[float | None, typer.Option(help="Each conversation's ε, for life.")] = None,
    delta: Annotated[float | None, typer.Option(help="Each conversation's δ, for life.")] = None,
    apply_to_stored: Annotated[
        bool, typer.Option("--apply-to-stored", help="Also loosen the units that are already stored.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Change a skill's privacy. Tightening applies at once; loosening, only to what arrives later."""
    from kp_node.base.policy import Ceiling
    from kp_node.store import skills

    wanted = Ceiling.parse(
        {"privacy_level": privacy_level, "visibility": visibility, "epsilon": epsilon, "delta": delta}
    )
    if wanted == Ceiling() and not apply_to_stored:
        raise ValidationError("nothing to set: see `kp-node skills set --help`")
    home = open_home(context)
    with home.db.transaction():
        skills.change(home.db, home.config.privacy, name, wanted)
        if apply_to_stored:
            skills.apply_to_stored(home.db, home.config.privacy, name)
    _show(home, as_json, [name])
    warn_of_readiness(home, [name])


app.command()(exclude)


@app.command()
def remove(context: typer.Context, name: SkillName) -> None:
    """Uninstall a skill. Its units stay, as private."""
    from kp_node.store import skills

    home = open_home(context)
    skills.remove(home.db, home.config.privacy, name)
    say(f"Removed {name}. Its units are private.")


@app.command()
def pending(
    context: typer.Context,
    which: Annotated[str | None, typer.Argument(help="An id or name, to read that SKILL.md.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the skills that agents posted, with what could leave if you approved each."""
    from kp_node.admin.status import pending_skills
    from kp_node.skills.inbox import find

    home = open_home(context)
    found = pending_skills(home)
    if which is not None:
        chosen = find(home.db, which)
        found = [skill for skill in found if skill["id"] == chosen.id]
    if as_json:
        print_json(found)
    elif which is not None:
        for line in chosen.text.splitlines():
            say(line)
    elif found:
        columns = ("id", "name", "agent", "posted_as", "privacy_level", "epsilon", "can_leave")
        print_table(
            ("Id", "Skill", "From", "Posted as", "Level", "ε", "What could leave", "Replaces one"),
            ([*map(skill.get, columns), "yes" if skill["replaces"] else "no"] for skill in found),
        )
    else:
        say("No skill is waiting.")


@app.command()
def approve(context: typer.Context, which: Posted, as_json: JsonOption = False) -> None:
    """Install a skill that an agent posted. Every agent can then read it."""
    from kp_node.skills import inbox

    home = open_home(context)
    _show(home, as_json, [inbox.approve(home, which).name])


@app.command()
def reject(context: typer.Context, which: Posted) -> None:
    """Discard a skill that an agent posted."""
    from kp_node.skills import inbox

    posted = inbox.reject(open_home(context).db, which)
    say(f"Rejected {posted.name} from {posted.agent}.")


def _show(home: "Home", as_json: bool, names: list[str] | None) -> None:
    from kp_node.admin.status import skill_statuses

    found = [skill for skill in skill_statuses(home) if names is None or skill["name"] in names]
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ("Skill", "Level", "Decided by", "Visibility", "ε", "What can leave", "Stored units"),
            (
                (
                    skill["name"],
                    skill["privacy_level"],
                    skill["decided_by"]["privacy_level"],
                    skill["visibility"],
                    f"{skill['epsilon']:g}",
                    skill["can_leave"],
                    ", ".join(f"{count} {level}" for level, count in skill["units"].items()) or "none",
                )
                for skill in found
            ),
        )
