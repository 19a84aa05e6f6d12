"""The people who may sign in to the console."""

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from kp_node.cli.context import open_home
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say

app = new_app("Name the people who may sign in to the console.")

Name = Annotated[str, typer.Argument(help="With OpenID Connect, the person's email address.")]


@app.command()
def add(
    context: typer.Context,
    name: Name,
    role: Annotated[
        Literal["operator", "auditor"],
        typer.Option(case_sensitive=False, help="An auditor reads the ledger and reports, but no trace."),
    ],
    as_json: JsonOption = False,
) -> None:
    """Add a user, or change a user's role."""
    from kp_node.store import users

    user = users.add(open_home(context).db, name, role)
    if as_json:
        print_json(asdict(user))
    else:
        say(f"{user.name} is an {user.role}. `kp-node console --user NAME` prints a user's sign-in link.")


@app.command("list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the users and their roles."""
    from kp_node.store import users

    found = users.listing(open_home(context).db)
    if as_json:
        print_json([asdict(user) for user in found])
    elif found:
        print_table(("NAME", "ROLE", "ADDED"), ((user.name, user.role, user.added_at) for user in found))
    else:
        say("There are no users: add one with `kp-node users add NAME --role operator`.")


@app.command()
def remove(context: typer.Context, name: Name) -> None:
    """Remove a user, and sign them out at once."""
    from kp_node.store import users

    say(f"Removed {users.remove(open_home(context).db, name).name}.")
