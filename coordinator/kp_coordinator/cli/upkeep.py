"""Checking a coordinator, saving it and putting it back."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kp_coordinator.cli.context import open_home
from kp_runtime.drafts import clean_up_on_sigterm
from kp_runtime.key_commands import IdentityOption, RecipientsOption, describe_backup
from kp_runtime.terminal import JsonOption, print_json, say, warn


def doctor(context: typer.Context, as_json: JsonOption = False) -> None:
    """Check the settings, permissions, disk, database, certificate and ports, and say how to mend them."""
    from kp_coordinator.daemon.doctor import examine
    from kp_runtime.checks import report

    report(examine(context.obj), as_json)


def backup(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")],
    to: RecipientsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save the settings, keys and database in one file. The daemon may be running."""
    from kp_coordinator.daemon import backups

    clean_up_on_sigterm()
    recipients = backups.backup(open_home(context), file, to or ())
    if as_json:
        print_json({"file": str(file), "bytes": file.stat().st_size, "recipients": recipients})
    else:
        say(f"Saved {file}. {describe_backup(recipients)}")


def restore(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `backup`.")],
    identity: IdentityOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a backup the home, with the daemon stopped. What was there is moved to `replaced-…` inside it."""
    from kp_coordinator.daemon import backups

    restored = backups.restore(file, context.obj, identity)
    if as_json:
        print_json(asdict(restored))
    else:
        say(f"Restored the backup of {restored.made_at}. Members: {', '.join(restored.members) or 'none'}.")
    warn("warning: members revoked since the backup are members again: `revoke` them before you `run`.")
    warn("Keys that a node has replaced since work again: `revoke` that node, and invite it anew.")
    warn("Open invitations have expired, and a node that joined since needs a new one.")


def rotate_keys(
    context: typer.Context,
    finish: Annotated[
        bool, typer.Option("--finish", help="Drop the old authority, once every member has the new one.")
    ] = False,
) -> None:
    """Replace the certificate authority and the witness key, with the daemon stopped. Members follow."""
    from kp_coordinator.membership import rotation

    if finish:
        rotation.finish(open_home(context))
        say("The old authority is gone, and open invitations have expired. Make a new backup, and `run`.")
    else:
        rotation.begin(open_home(context))
        say("Made new keys. Make a new backup, and `run`: members take them as they connect.")
        say("Once `status` awaits nobody, stop the daemon and run `kp-coordinator rotate-keys --finish`.")
