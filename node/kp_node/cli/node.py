"""Making, running and looking at a node."""

import logging
import os
from typing import Annotated

import typer

from kp_node.boundary.encoder_download import DEFAULT_MODEL
from kp_node.cli.context import open_home
from kp_runtime.terminal import JsonOption, print_fields, print_json, say, start_logging

app = typer.Typer()


@app.command()
def init(
    context: typer.Context,
    encoder: Annotated[
        str, typer.Option(metavar="NAME", help="The text encoder: a model hub id, or a folder.")
    ] = DEFAULT_MODEL,
    as_json: JsonOption = False,
) -> None:
    """Make a node: its keys, its database and its settings. An existing node is left as it is."""
    from kp_node.boundary.encoder_download import locate_encoder
    from kp_node.home import create_home, is_initialised

    created = not is_initialised(context.obj)
    home = create_home(context.obj, locate_encoder(encoder)) if created else open_home(context)
    if as_json:
        print_json({"home": str(home.path), "created": created, "fingerprint": home.keys.fingerprint})
        return
    say(f"Made a node in {home.path}." if created else f"There is already a node in {home.path}.")
    say(f"Its fingerprint is {home.keys.fingerprint}")
    if created:
        say("Next: `kp-node skills add SKILL.md`, then `kp-node ingest FILE --skill NAME`.")


@app.command()
def run(context: typer.Context) -> None:
    """Run the daemon, which takes part in cycles and fetches shared models."""
    from kp_node.daemon import Daemon

    start_logging()
    Daemon(open_home(context)).run()
    # Threads may be in the middle of native code, which does not survive the interpreter's own shutdown.
    logging.shutdown()
    os._exit(0)


@app.command()
def status(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show what the node holds, what it has spent and whom it trusts."""
    from kp_node.status import node_status

    state = node_status(open_home(context))
    if as_json:
        print_json(state)
        return
    peers, spent = state["peers"], state["epsilon_spent"]
    member = state["name"] and f"{state['name']} at {state['coordinator']}"
    models = ", ".join(f"{name} (version {version})" for name, version in state["shared_models"].items())
    print_fields(
        {
            "Home": state["home"],
            "Daemon": "running" if state["running"] else "not running",
            "Fingerprint": state["fingerprint"],
            "Federation": member or "none: see `kp-node join`",
            "Peers": f"{peers['trusted']} of {peers['listed']} pinned",
            "Skills": state["skills"],
            "Units": ", ".join(f"{count} {level}" for level, count in state["units"].items()),
            "Without a skill": f"{state['units_without_skill']} (private)",
            "Shared models": models or "none",
            "Most ε spent": ", ".join(f"{spent[skill]:.2f} on {skill}" for skill in spent) or "none",
            "Ledger": f"{state['ledger']['entries']} entries",
        }
    )
    if (gain := peers["signal_gain_if_all_pinned"]) > 1:
        say(f"Pinning every peer would make this node's signal {gain} times as strong at the same ε.")
