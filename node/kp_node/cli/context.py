"""The node that a command was pointed at."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from kp_proto.errors import ValidationError
from kp_runtime.inputs import protect

if TYPE_CHECKING:
    from kp_node.home import Home


def open_home(context: typer.Context, *, apply_policy: bool = True) -> "Home":
    """Commands that must work while node.toml is broken, such as `pause`, leave the policy unapplied."""
    from kp_node.home import Home
    from kp_node.store import journal, reserve

    protect(context.obj)
    home = Home(context.obj)
    context.call_on_close(partial(_anchor_journal, home, journal.size(home.db)))
    context.call_on_close(partial(reserve.keep, home.db.path))
    if apply_policy:
        home.apply_policy()
    return home


def _anchor_journal(home: "Home", size_before: int) -> None:
    from kp_node.store import journal, journal_checks

    if journal.size(home.db) > size_before:
        journal_checks.advance_anchor(home.db, home.keys)


def verify_writable(home: "Home", file: Path) -> None:
    if file.is_dir() or not file.parent.is_dir():
        raise ValidationError(f"cannot write {file}: name a file in a folder that exists")
    if (
        file.exists()
        and file.suffix not in (".html", ".jsonl")
        and file.resolve().is_relative_to(home.path.resolve())
    ):
        raise ValidationError(f"{file} is one of the node's own files: choose another name")
