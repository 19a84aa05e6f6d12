"""Keeping a node healthy."""

from pathlib import Path
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_runtime.drafts import clean_up_on_sigterm
from kp_runtime.key_commands import IdentityOption, RecipientsOption, describe_backup
from kp_runtime.terminal import JsonOption, say

app = typer.Typer()


@app.command()
def doctor(context: typer.Context, as_json: JsonOption = False) -> None:
    """Check the node and its way to the coordinator, and give the remedy for each fault."""
    from kp_node.admin.doctor import examine
    from kp_runtime.checks import report

    report(examine(context.obj), as_json)


@app.command()
def pause(context: typer.Context) -> None:
    """Stop all sharing at once, also in the middle of a cycle. Agents are still served."""
    from kp_node.boundary.pause import set_paused

    set_paused(open_home(context, apply_policy=False), True)
    say("Sharing is paused until `kp-node resume`.")


@app.command()
def resume(context: typer.Context) -> None:
    """Share again after `pause`."""
    from kp_node.boundary.pause import set_paused

    set_paused(open_home(context), False)
    say("Sharing is no longer paused.")


@app.command()
def backup(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="The file to write; by default a dated one here.")
    ] = None,
    to: RecipientsOption = None,
) -> None:
    """Save the whole node, keys included, in one file. The daemon may go on running."""
    from kp_node.admin.backups import back_up
    from kp_proto.clock import timestamp
    from kp_runtime.recipients import standing_recipients

    clean_up_on_sigterm()
    home = open_home(context, apply_policy=False)
    suffix = ".tar.age" if to or standing_recipients(home.db.keys) else ".tar"
    file = file or Path(f"kp-node-{timestamp()[:19].replace(':', '')}{suffix}")
    say(f"Wrote {file}. {describe_backup(back_up(home, file, to or ()))}")


@app.command()
def restore(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="What `backup` wrote.")],
    identity: IdentityOption = None,
) -> None:
    """Put a backup in place of the node. Everything dated before now counts as spent."""
    from kp_node.admin.backups import restore
    from kp_runtime.replacing import replaced_folders

    restored = restore(file, context.obj, identity)
    say(f"Restored the node as it was at {restored.made_at}. Its conversations will not be shared.")
    if restored.carried_over:
        say("Later restrictions, skills, pins, keys and users were kept. Repeat any later `forget`.")
    else:
        say("Repeat any later `skills set`, `forget`, `untrust` and `keys revoke` before the daemon starts.")
    for old in replaced_folders(context.obj):
        say(f"The node's earlier files are in {old}. Delete them once you have no need of them.")


@app.command()
def rotate_keys(context: typer.Context) -> None:
    """Replace the node's identity, TLS and Flower keys, with the daemon stopped. Old entries still verify."""
    from kp_node.boundary.credentials import rotate

    say(f"The new fingerprint is {rotate(open_home(context))}")
    say("The other members' pins follow it by themselves. Make a new backup.")
