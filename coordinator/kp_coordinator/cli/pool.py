"""Looking after the common pool."""

from typing import Annotated

import typer

from kp_coordinator.cli.context import open_home
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say

pool_app = new_app("List the pool's entries, or look after them with a command.")

EntryId = Annotated[str, typer.Argument(metavar="ID", help="As `kp-coordinator pool` lists it.")]


@pool_app.callback(invoke_without_command=True, no_args_is_help=False)
def list_entries(context: typer.Context, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand:
        if as_json:
            raise typer.BadParameter(f"give it after `{context.invoked_subcommand}`", param_hint="--json")
        return
    from kp_coordinator.pool import catalogue

    found = catalogue.listings(open_home(context).database)
    if as_json:
        print_json([vars(entry) for entry in found])
    elif found:
        rows = (
            (
                entry.id,
                entry.state,
                entry.votes_for,
                entry.votes_against,
                ", ".join(entry.members),
                entry.name,
            )
            for entry in found
        )
        print_table(("Id", "State", "For", "Against", "Members", "Name"), rows)
    else:
        say("The pool is empty.")


@pool_app.command()
def show(context: typer.Context, entry_id: EntryId, as_json: JsonOption = False) -> None:
    """Print what an entry says, even while it is quarantined."""
    from kp_coordinator.pool import moderation

    text = moderation.text(open_home(context).database, entry_id)
    if as_json:
        print_json({"id": entry_id, "text": text})
    else:
        for line in text.splitlines():
            say(line)


@pool_app.command()
def remove(context: typer.Context, entry_id: EntryId, as_json: JsonOption = False) -> None:
    """Delete an entry from the pool and from every mirror, and refuse its content from now on."""
    from kp_coordinator.pool import moderation

    moderation.remove(open_home(context).database, entry_id)
    if as_json:
        print_json({"id": entry_id, "state": "removed"})
    else:
        say(f"Removed {entry_id}. After `kp-coordinator pool lift ID`, members can send it again.")


@pool_app.command()
def lift(context: typer.Context, entry_id: EntryId, as_json: JsonOption = False) -> None:
    """End an entry's quarantine, or let a removed one be sent again."""
    from kp_coordinator.pool import moderation

    moderation.lift(open_home(context).database, entry_id)
    if as_json:
        print_json({"id": entry_id, "lifted": True})
    else:
        say(f"Lifted the block on {entry_id}. The votes cast against it no longer count.")


@pool_app.command()
def purge(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The member, which may be a revoked one.")],
    as_json: JsonOption = False,
) -> None:
    """Delete a member's parts and votes. Other members' parts in the same entries stay."""
    from kp_coordinator.pool import moderation

    parts, votes = moderation.purge(open_home(context).database, name)
    if as_json:
        print_json({"name": name, "parts": parts, "votes": votes})
    else:
        say(f"Purged {name} from the pool (parts: {parts}, votes: {votes}).")
