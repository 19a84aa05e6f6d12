"""Signing in to the console."""

from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_proto.limits import MAX_CODE_MINUTES
from kp_runtime.terminal import JsonOption, print_json, say

app = typer.Typer()


@app.command()
def console(
    context: typer.Context,
    user: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Sign in this user. By default it is you, as an operator."),
    ] = None,
    end_sessions: Annotated[
        bool, typer.Option("--end-sessions", help="Sign everyone out, and void every unused link.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Print a link that signs you in to the console. It works once, and only for a few minutes."""
    from kp_node.base import ports
    from kp_node.store import console_sessions, users
    from kp_runtime.files import daemon_is_running

    home = open_home(context)
    if end_sessions:
        console_sessions.end_all(home.db)
        if as_json:
            print_json({"ended": True})
        else:
            say("Every console session has ended.")
        return
    code = console_sessions.new_code(home.db, None if user is None else users.require(home.db, user))
    minutes = MAX_CODE_MINUTES
    listening = ports.read(home.path) if daemon_is_running(home.path) else None
    link = listening and f"{listening['url']}/console/sign-in?code={code}"
    if as_json:
        print_json({"url": link, "code": code, "expires_in_seconds": 60 * minutes})
    elif link:
        say(f"Open this link within {minutes} minutes. It works once.")
        say(link)
        say(f"If you reach the node by another address, open /console there and enter {code}")
    else:
        say("The daemon is not running: start it with `kp-node run`.")
        say(f"Then open /console within {minutes} minutes, and enter {code}")
