"""A skill's tools, and their mapping to the shared model's."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kp_node.cli.context import open_home
from kp_node.cli.encoder import encoder_files
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say, warn

if TYPE_CHECKING:
    from kp_node.base.encoder import Encoder
    from kp_node.home import Home

app = new_app("Map your own tool names to a shared model's. The mapping never leaves.")

SkillName = Annotated[str, typer.Argument(help="The skill's name.")]
OwnTool = Annotated[str, typer.Argument(help="One of the skill's own tools.")]
AcceptOption = Annotated[
    bool, typer.Option("--accept", help="Accept the proposed matches to the model's tools, unreviewed.")
]


@app.command(name="list")
def list_(context: typer.Context, skill: SkillName, as_json: JsonOption = False) -> None:
    """Show each of a skill's tools with its match in the shared model, or the one that is proposed."""
    from kp_node.skills.mapping import tools_of
    from kp_node.skills.matching import matches_of
    from kp_node.skills.readiness import readiness_of

    home = open_refreshed(context)
    home.skills().require(skill)
    defined, readiness = tools_of(home.db, skill), readiness_of(home, skill)
    matches = matches_of(home, defined)
    if as_json:
        listed = {"tools": [asdict(match) for match in matches], "new_in_model": defined.unaccepted}
        print_json(listed | asdict(readiness))
        return
    if matches:
        print_table(
            ("Own tool", "In the model", "Score", "State"),
            ((match.local, match.shared or "-", _score(match.score), match.state) for match in matches),
        )
        states = Counter(match.state for match in matches)
        say()
        say(", ".join(f"{state}: {count}" for state, count in states.most_common()).capitalize() + ".")
        if states["proposed"]:
            say("Correct a proposal with `kp-node tools map`, and take the rest with `kp-node tools accept`.")
    if defined.unaccepted:
        say(f"New in the model: {', '.join(defined.unaccepted)}")
    if readiness.undeclared:
        say()
        print_table(("Called but not declared", "Recent calls"), readiness.undeclared.items())
    if defined.problem and not readiness.declines:
        say(f"Note: {defined.problem}")
    for line in readiness.lines(skill):
        warn(line)


@app.command()
def accept(
    context: typer.Context,
    skill: SkillName,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, metavar="S", help="Leave the proposals that score less.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Accept the shared model as it now is, and the proposed matches to its tools."""
    from kp_node.skills import matching

    home = open_refreshed(context)
    taken = matching.accept(home, skill, min_score)
    if as_json:
        print_json([{"local": match.local, "shared": match.shared, "score": match.score} for match in taken])
    else:
        if taken:
            rows = ((match.local, match.shared or "-", _score(match.score)) for match in taken)
            print_table(("Own tool", "In the model", "Score"), rows)
        say(_summary(home, skill, len(taken)))
    warn_of_readiness(home, [skill])


@app.command(name="map")
def map_(
    context: typer.Context,
    skill: SkillName,
    local: OwnTool,
    shared: Annotated[str, typer.Argument(help="The model's tool that does the same.")],
) -> None:
    """Map one tool yourself. Several of yours may be mapped to one of the model's."""
    from kp_node.skills.matching import choose

    choose(open_home(context), skill, local, shared)
    say(f"Mapped {local} to {shared}.")


@app.command()
def unmap(context: typer.Context, skill: SkillName, local: OwnTool) -> None:
    """Keep one tool out of the shared model, even if its name matches. The local model still advises it."""
    from kp_node.skills.matching import choose

    choose(open_home(context), skill, local, None)
    say(f"{local} is kept out of the shared model.")


@app.command()
def reset(context: typer.Context, skill: SkillName) -> None:
    """Forget every match that was accepted or made by hand."""
    from kp_node.skills import matching

    home = open_home(context)
    matching.reset(home, skill)
    say(f"Only the tools of {skill} whose names match are mapped now.")
    warn_of_readiness(home, [skill])


@app.command()
def show(context: typer.Context, skill: SkillName) -> None:
    """Print a skill's tool definitions, as a tools.json."""
    from kp_node.skills.mapping import tools_of

    home = open_home(context)
    home.skills().require(skill)
    print_json([tool.to_dict() for tool in tools_of(home.db, skill).own])


@app.command()
def match(
    context: typer.Context,
    own: Annotated[Path, typer.Argument(metavar="OWN.json", help="Your tool definitions.")],
    model: Annotated[Path, typer.Argument(metavar="MODEL.json", help="The shared model's.")],
    as_json: JsonOption = False,
) -> None:
    """Propose matches between two files of tool definitions. It stores nothing, and needs no node."""
    from kp_node.skills.proposals import propose
    from kp_runtime.tool_files import read_tools_file

    proposals = propose(read_tools_file(own), read_tools_file(model), _any_encoder(context))
    if as_json:
        print_json([proposal._asdict() for proposal in proposals])
    else:
        rows = (
            (local, shared or "-", _score(score if shared else None)) for local, shared, score in proposals
        )
        print_table(("Own tool", "In the model", "Score"), rows)


def open_refreshed(context: typer.Context) -> "Home":
    """The node, with the models' newest definitions if the coordinator can be reached."""
    from kp_node.boundary.definitions import refresh

    home = open_home(context)
    refresh(home)
    return home


def accept_unedited(home: "Home", skill: str) -> None:
    from kp_node.boundary.definitions import refresh
    from kp_node.skills import matching

    refresh(home)
    warn(_summary(home, skill, len(matching.accept(home, skill))))


def warn_of_readiness(home: "Home", skills: Iterable[str]) -> None:
    from kp_node.skills.readiness import readiness_of

    for skill in skills:
        for line in readiness_of(home, skill).lines(skill):
            warn(line)


def _any_encoder(context: typer.Context) -> "Encoder":
    from tempfile import TemporaryDirectory

    from kp_node.base.encoder import Encoder, install_encoder

    with TemporaryDirectory() as folder:
        return Encoder(Path(folder), install_encoder(encoder_files(context.obj), Path(folder)))


def _summary(home: "Home", skill: str, accepted: int) -> str:
    from kp_node.skills.mapping import tools_of

    defined = tools_of(home.db, skill)
    return (
        f"Accepted the model {skill}, with {accepted} proposed matches. "
        f"{len(defined.mapping)} of this node's {len(defined.own)} tools are mapped."
    )


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"
