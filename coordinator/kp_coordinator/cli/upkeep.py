"""Checking a coordinator, saving it and putting it back."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kp_coordinator.cli.context import open_home
from kp_runtime.terminal import JsonOption, print_json, say, warn


def doctor(context: typer.Context, as_json: JsonOption = False) -> None:
    """Check the settings, permissions, disk, database, certificate and ports, and say how to mend them."""
    from kp_coordinator.daemon.doctor import examine
    from kp_runtime.checks import report

    report(examine(context.obj), as_json)


def backup(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")],
    as_json: JsonOption = False,
) -> None:
    """Save the settings, keys and database in one file. The daemon may be running."""
    from kp_coordinator.daemon import backups

    backups.backup(open_home(context), file)
    if as_json:
        print_json({"file": str(file), "bytes": file.stat().st_size})
    else:
        say(f"Saved {file}. It holds the federation's private keys: guard it as you do this machine.")


def restore(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `backup`.")],
    as_json: JsonOption = False,
) -> None:
    """Make a backup the home, with the daemon stopped. What was there is moved to `replaced-…` inside it."""
    from kp_coordinator.daemon import backups

    restored = backups.restore(file, context.obj)
    if as_json:
        print_json(asdict(restored))
    else:
        say(f"Restored the backup of {restored.made_at}. Members: {', '.join(restored.members) or 'none'}.")
    warn("warning: members revoked since the backup are members again: `revoke` them before you `run`.")
    warn("Keys that a node has replaced since work again: `revoke` that node, and invite it anew.")
    warn("Open invitations have expired, and a node that joined since needs a new one.")
