"""Asking for advice."""

import json
import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_proto.limits import DEFAULT_COVERAGE, MIN_COVERAGE

app = typer.Typer()


class Source(StrEnum):
    SHARED = "shared"
    LOCAL = "local"
    BOTH = "both"


@app.command()
def advise(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help='Conversations so far, one {"messages": […]} a line.')],
    skill: Annotated[str, typer.Option(metavar="NAME", help="The skill to ask.")],
    model: Annotated[
        Source, typer.Option(case_sensitive=False, help="Whose experience to use.")
    ] = Source.BOTH,
    coverage: Annotated[
        float,
        typer.Option(min=MIN_COVERAGE, max=1, help="How often the shortlist should hold the next calls."),
    ] = DEFAULT_COVERAGE,
    _as_json: Annotated[bool, typer.Option("--json", help="The output is JSON Lines either way.")] = False,
) -> None:
    """For each conversation, print the tools to offer next, and the chances of a reply and of failure."""
    from kp_node.advice.questions import answer_file

    if math.isnan(coverage):
        raise typer.BadParameter(f"it should be from {MIN_COVERAGE} to 1", param_hint="--coverage")
    for advice in answer_file(open_home(context), skill, file, model.value, coverage):
        print(json.dumps(advice))
