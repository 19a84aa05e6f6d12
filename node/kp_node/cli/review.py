"""Approving authored text, byte for byte."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say

app = new_app("List the authored patterns, procedures and skills that await approval.")

ItemId = Annotated[
    str, typer.Argument(metavar="ID", help="From `kp-node review`: a hash of the item's bytes.")
]


@app.callback(invoke_without_command=True, no_args_is_help=False)
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand:
        return
    from kp_node.sharing.review import queue

    items = [item.summary() for item in queue(open_home(context))]
    if as_json:
        print_json(items)
    elif items:
        print_table(
            ("Id", "State", "Reason", "Skill", "Source", "Name"), (list(item.values()) for item in items)
        )
    else:
        say("Nothing awaits review. `kp-node preview` says what is held back.")


@app.command()
def show(
    context: typer.Context,
    id_: ItemId,
    raw: Annotated[bool, typer.Option("--raw", help="Write the exact bytes alone.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the exact text that would leave, and what was removed from it."""
    from kp_node.sharing.review import find

    item = find(open_home(context), id_)
    assert item.scrubbed
    content, removed = item.scrubbed.content, item.scrubbed.removed
    if raw:
        sys.stdout.buffer.write(content.encode())
    elif as_json:
        print_json(item.summary() | {"content": content, "removed": [asdict(removal) for removal in removed]})
    else:
        say(f"{item.source} is {item.state}. These {len(content.encode())} bytes would leave:")
        for line in ("", *content.split("\n"), ""):
            say(line)
        print_table(("Removed from", "Kind", "Text"), ((each.path, each.kind, each.text) for each in removed))


@app.command()
def approve(context: typer.Context, id_: ItemId) -> None:
    """Allow an item's bytes to leave, at the next scheduled slot or with `publish`."""
    from kp_node.sharing import review

    say(f"Approved {review.approve(open_home(context), id_).name}. `kp-node publish` sends it now.")


@app.command()
def cancel(context: typer.Context, id_: ItemId) -> None:
    """Take back an approval before the item has left."""
    from kp_node.sharing import review

    review.cancel(open_home(context), id_)
    say("The item is waiting again.")
