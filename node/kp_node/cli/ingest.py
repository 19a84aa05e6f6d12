"""Loading files into the node."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_runtime.terminal import JsonOption, print_json, say, warn

app = typer.Typer()


@app.command()
def ingest(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="KP units or chat logs, as JSON or JSON Lines.")],
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="The skill to file them under.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Store traces and other units. Bad records are reported and the rest kept; then the status is 1."""
    from kp_node.ingest import ingest

    home = open_home(context)
    if skill is not None and skill not in home.skills().installed:
        warn(f"warning: no skill is named {skill!r}, so these units are private: see `kp-node skills list`")
    counts = ingest(home, files, skill, warn)
    if as_json:
        print_json(asdict(counts))
    else:
        say(f"{counts.stored} stored, {counts.duplicates} duplicates, {counts.rejected} rejected")
    raise typer.Exit(bool(counts.rejected))
