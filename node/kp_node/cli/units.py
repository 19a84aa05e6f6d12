"""Finding, exporting and erasing stored units."""

import sys
from typing import Annotated

import typer

from kp_node.cli.context import open_home

app = typer.Typer()


@app.command()
def export(
    context: typer.Context,
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="Only this skill's units.")] = None,
) -> None:
    """Print the stored units as JSON Lines, which `ingest` reads back."""
    from kp_node.store.units import export

    home = open_home(context)
    home.skills()
    sys.stdout.buffer.writelines(f"{text}\n".encode() for text in export(home.db, skill))
