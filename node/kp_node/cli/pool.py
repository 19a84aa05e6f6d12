"""The common pool, as this node mirrors it."""

import json
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_node.cli.sharing import report
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say

app = new_app("List the pool's units, from this node's mirror.")

EntryId = Annotated[str, typer.Argument(metavar="ID", help="From `kp-node pool`.")]


@app.callback(invoke_without_command=True, no_args_is_help=False)
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand:
        return
    from kp_node.store import pool

    db = open_home(context).db
    units = [json.loads(entry.json) for entry in pool.entries(db)]
    if as_json:
        print_json(units)
        return
    rows = [
        (
            unit["id"],
            unit.get("x_skill"),
            unit.get("performance", {}).get("uses"),
            len(unit["metadata"].get("validated_by", ())),
            unit["name"],
        )
        for unit in units
    ] + [(skill["id"], skill["name"], None, None, "SKILL.md") for skill in pool.skills(db)]
    if rows:
        print_table(("Id", "Skill", "Uses", "Votes for", "Name"), rows)
    else:
        say("The mirror is empty. The daemon keeps it current, and `kp-node pool refresh` fetches it now.")


@app.command()
def show(context: typer.Context, entry_id: EntryId) -> None:
    """Print an entry: a unit's JSON, or a SKILL.md."""
    from kp_node.store import pool

    print(pool.content_of(open_home(context).db, entry_id))


@app.command()
def refresh(context: typer.Context) -> None:
    """Fetch the pool and the shared models now, as the daemon does by itself."""
    from kp_node.sharing.catching_up import connected
    from kp_node.store import pool

    home = open_home(context)
    with connected(home):
        pass
    say(f"The pool has {pool.size(home.db)} entries.")


@app.command()
def reputation(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show the organisation's KP-REP and its history."""
    from kp_node.store import pool

    standing = pool.standing(open_home(context).db)
    if as_json:
        print_json(standing)
        return
    say(f"KP-REP {standing['score']:g}, tier {standing['tier'] or 'none'}")
    print_table(("Time", "Change", "Reason"), (list(award.values()) for award in standing["history"]))


@app.command()
def vote(
    context: typer.Context,
    entry_id: EntryId,
    valid: Annotated[bool, typer.Option("--valid/--invalid", help="The organisation's verdict.")],
) -> None:
    """Vote on another member's entry. Enough reputation against it puts it in quarantine."""
    from kp_node.sharing import publishing

    report(publishing.vote(open_home(context), entry_id, valid))


@app.command()
def withdraw(context: typer.Context, entry_id: EntryId) -> None:
    """Take this organisation's part in an entry out of the pool, and out of every mirror."""
    from kp_node.sharing import publishing

    report(publishing.withdraw(open_home(context), entry_id))
