"""What could leave for the pool, and sending it."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kp_node.cli.context import open_home
from kp_runtime.terminal import JsonOption, print_json, print_table, say, warn

if TYPE_CHECKING:
    from kp_node.boundary.outbox import Delivery

app = typer.Typer()

OnlySkill = Annotated[str | None, typer.Option("--skill", metavar="NAME", help="Only this skill.")]


@app.command()
def preview(context: typer.Context, skill: OnlySkill = None, as_json: JsonOption = False) -> None:
    """Show what could leave for the pool, and what is held back and why. It spends nothing."""
    from kp_node.sharing.preview import preview

    skills = preview(open_home(context), skill)
    if as_json:
        print_json(skills)
    elif not skills:
        say("No skills are installed, so nothing can leave.")
    for found in () if as_json else skills:
        _show_preview(found)


@app.command()
def publish(context: typer.Context, skill: OnlySkill = None, as_json: JsonOption = False) -> None:
    """Release patterns and send approved texts now. This spends the budget of every conversation counted."""
    from kp_node.audit.entries import read
    from kp_node.sharing.publishing import publish

    home = open_home(context)
    result = publish(home, skill)
    posted = [read(home.db, number)[0] for number in result.posted]
    if as_json:
        print_json({"entries": posted, "skipped": result.skipped, **asdict(result.delivery)})
    else:
        for entry in posted:
            what = (
                entry.get("entry")
                or f"{entry['patterns']} patterns from {entry['charge']['units']} conversations"
            )
            say(f"Entry {entry['number']}, {entry['skill']}: {what}")
        if not posted and not result.skipped:
            say("No skill is aggregated with visibility network, so nothing was sent.")
    for name, reason in result.skipped.items():
        warn(f"error: {name}: {reason}")
    report(result.delivery, failed=bool(result.skipped))


def report(delivery: "Delivery", *, failed: bool = False) -> None:
    """Say what did not arrive, and exit."""
    for number, cause in delivery.dropped.items():
        warn(f"error: entry {number}: {cause}")
    if delivery.waiting_until:
        warn(f"Rate limited: the daemon sends the rest at {delivery.waiting_until}.")
    raise typer.Exit(failed or bool(delivery.dropped))


def _show_preview(skill: dict[str, Any]) -> None:
    say(f"{skill['name']} ({skill['privacy_level']}, {skill['visibility']}): {skill['can_leave']} can leave")
    if candidates := skill["candidates"]:
        print_table(
            ("Conversations", "Chance", "Score", "Held back by", "Sequence"),
            (
                (
                    row["units"],
                    f"{row['chance']:.0%}",
                    f"{row['score']:.2f}",
                    row["held_back"],
                    row["sequence"],
                )
                for row in candidates
            ),
        )
    if held := skill["held_back"]:
        say("Conversations held back from the pool: " + ", ".join(f"{held[why]} ({why})" for why in held))
    for item in skill["authored"]:
        say(f"{item['source']}: {item['state']}" + (f" ({item['reason']})" if item["reason"] else ""))
    if skill["next_release"]:
        say(f"Next scheduled release: {skill['next_release']}")
    say()
