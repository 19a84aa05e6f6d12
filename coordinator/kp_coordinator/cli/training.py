"""The shared models, and the cycles that train them."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kp_coordinator.cli.context import open_home
from kp_proto.limits import MAX_ROUNDS
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say, warn

if TYPE_CHECKING:
    from kp_coordinator.training.cycle_queue import Report

models_app = new_app("The models that the federation trains: one for each shared skill.")


@models_app.command("add")
def add_model(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="SKILL.md", help="The skill's file, or its folder.")],
    as_json: JsonOption = False,
) -> None:
    """Offer a model, from a SKILL.md and the tools.json beside it. Adding it again changes the tools."""
    from kp_coordinator.training import models

    home = open_home(context)
    model = models.add(home.database, path, home.settings.encoder)
    if as_json:
        print_json(asdict(model))
    else:
        say(f"Added {model.name}, with {len(model.tools)} tools. `kp-coordinator train` trains it.")


@models_app.command("list")
def list_models(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the models and their latest versions."""
    from kp_coordinator.training import models

    found = models.listings(open_home(context).database)
    if as_json:
        print_json([asdict(model) for model in found])
    elif found:
        rows = (
            (model.name, len(model.tools), model.version or "none", model.published_at) for model in found
        )
        print_table(("Name", "Tools", "Version", "Published"), rows)
    else:
        say("No models yet: run `kp-coordinator models add SKILL.md`.")


@models_app.command("history")
def model_history(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="The model. By default, each in turn.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the versions that are kept, newest first."""
    from kp_coordinator.training import models

    database = open_home(context).database
    names = [model.name for model in models.listings(database)] if name is None else [name]
    records = [record for model in names for record in models.history(database, model)]
    if as_json:
        print_json([asdict(record) for record in records])
    elif records:
        rows = ((kept.model, kept.version, kept.published_at, len(kept.tools), kept.note) for kept in records)
        print_table(("Name", "Version", "Published", "Tools", "Note"), rows)
    else:
        say("No version yet: run `kp-coordinator train`.")


@models_app.command("rollback")
def roll_back(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The model.")],
    version: Annotated[int | None, typer.Argument(help="By default, the one before the current.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Publish an earlier version again, under a new number. Every node gets it, at once or on its return."""
    from kp_coordinator.daemon import running

    record = running.roll_back(open_home(context), name, version)
    if as_json:
        print_json(asdict(record))
    else:
        say(f"Published {record.model} version {record.version}: {record.note}.")


def train(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="The model. By default, each in turn.")] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, max=MAX_ROUNDS, help="By default, `rounds` in coordinator.toml.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run a cycle now, and publish its model to every member."""
    from kp_coordinator.daemon import running

    outcomes = running.train(open_home(context), name, rounds, warn)
    reports = [outcome.report for outcome in outcomes if outcome.report]
    if as_json:
        print_json([asdict(report) for report in reports])
    else:
        for report in reports:
            _print_report(report)
    if failed := [outcome for outcome in outcomes if outcome.error]:
        for outcome in failed:
            warn(f"error: {outcome.model}: {outcome.error}")
        raise typer.Exit(1)


def _print_report(report: "Report") -> None:
    figures = (
        f"{len(report.members)} nodes, {report.rounds} rounds ({report.void_rounds} void), "
        f"{report.seconds_per_round:.2f} s a round."
    )
    if report.usable_data:
        say(f"Published {report.model} version {report.version}: {figures}")
    else:
        say(f"The cycle of {report.model} had no usable data, so the model learned nothing: {figures}")
        say("  The members had no conversations with budget left and mapped tools, or too few for the noise.")
        outcome = "has nothing new but its list of tools" if report.published else "is still the current one"
        say(f"  Version {report.version} {outcome}.")
    if report.note:
        say(f"  {report.note}")
    if report.impossible_rounds:
        say(f"  {report.impossible_rounds} of the void rounds had an impossible sum: a node is faulty")
    for name in report.dropped:
        say(f"  {name} dropped out")
    for name, reason in report.refused.items():
        say(f"  {name} refused: {reason}")
