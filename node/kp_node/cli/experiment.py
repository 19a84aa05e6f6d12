"""Measuring what advice does to an agent's work."""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from kp_node.cli.context import open_home
from kp_proto.errors import NotFoundError
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say

if TYPE_CHECKING:
    from kp_node.advice.experiments import Comparison, Findings

app = new_app("Withhold advice from a random share of conversations, and report what difference it makes.")
app.info.no_args_is_help = False

Skill = Annotated[str, typer.Argument(help="The skill that the agents ask about.")]

_SHARE = "The share of conversations that get no advice. A half gives the answer soonest."


@app.callback(invoke_without_command=True)
def report(context: typer.Context, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand:
        return
    from kp_node.advice.experiments import findings_of
    from kp_node.store import experiments

    home = open_home(context)
    found = [findings_of(home, experiment) for experiment in experiments.listing(home.db)]
    if as_json:
        print_json([findings.to_dict() for findings in found])
        return
    for number, findings in enumerate(found):
        if number:
            say()
        _print(findings)
    if not found:
        say("There is no experiment: begin one with `kp-node experiment start SKILL`.")


@app.command()
def start(
    context: typer.Context,
    skill: Skill,
    share: Annotated[float, typer.Option(min=0.05, max=0.95, help=_SHARE)] = 0.5,
) -> None:
    """Begin at once, in place of the skill's last experiment. `kp-node experiment` reports on it."""
    from kp_node.advice.experiments import findings_of
    from kp_node.store import experiments, units

    if math.isnan(share):
        raise typer.BadParameter("it is not a number", param_hint="--share")
    home = open_home(context)
    if skill not in home.skills().installed and not units.last_arrival(home.db, skill):
        raise NotFoundError(f"this node has no skill named {skill!r}: see `kp-node skills list`")
    experiment = experiments.start(home.db, skill, share)
    say(f"From now on, {share:.0%} of the conversations about {skill} get every tool and no advice.")
    say("Calls and tokens are counted from traces. Success counts where your agents report an outcome.")
    say(_needed(findings_of(home, experiment)))


@app.command()
def stop(context: typer.Context, skill: Skill) -> None:
    """Give every conversation advice again. The report stays, and takes in outcomes that come later."""
    from kp_node.store import experiments

    experiments.stop(open_home(context).db, skill)
    say(f"Every conversation about {skill} gets advice again.")


def _print(findings: "Findings") -> None:
    experiment, counts = findings.experiment, findings.conversations
    until = f"to {experiment.stopped_at[:10]}" if experiment.stopped_at else "and still running"
    say(
        f"{experiment.skill}, from {experiment.started_at[:10]} {until}: "
        f"{counts['advised']:,} conversations with advice, {counts['withheld']:,} without"
    )
    say()
    print_table(
        ("Per conversation", "Known for", "With advice", "Without", "Difference", "Interval", "Finding"),
        (_row(name, comparison) for name, comparison in findings.measures.items()),
    )
    say()
    say("The intervals all hold together with 95% confidence, however often you read them.")
    effect = findings.measures["success"].effect
    if not (effect and effect.excludes_zero):
        say(f"No effect on success has been shown. {_needed(findings)}")


def _row(name: str, comparison: "Comparison") -> list[str]:
    scale, unit, places = (100, "%", 1) if name == "success" else (1, "", 0 if "tokens" in name else 2)
    arms = (comparison.advised, comparison.withheld)
    row = [name.replace("_", " "), f"{sum(arm.size for arm in arms):,}"]
    row += [f"{scale * arm.mean:,.{places}f}{unit}" if arm.size else "-" for arm in arms]
    if not (effect := comparison.effect):
        return [*row, "-", "-", "too few to tell"]
    estimate, low, high = (f"{scale * value:+z,.{places}f}" for value in effect)
    finding = "higher" if effect.low > 0 else "lower" if effect.high < 0 else "none shown"
    return [*row, estimate, f"{low} to {high}", finding]


def _needed(findings: "Findings") -> str:
    from kp_node.advice.experiments import GAIN

    points, needed = round(100 * GAIN), findings.needed
    return f"Showing a gain of {points} points takes about {needed:,} conversations with an outcome."
