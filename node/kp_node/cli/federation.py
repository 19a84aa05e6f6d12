"""Joining a federation, and choosing whom to trust in it."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_proto.errors import UnreachableError
from kp_runtime.terminal import JsonOption, print_json, print_table, say, warn

app = typer.Typer()

PeerName = Annotated[str, typer.Argument(help="The peer's name.")]


@app.command()
def join(
    context: typer.Context,
    token: Annotated[str, typer.Argument(help="What `kp-coordinator invite` printed, or - to read it.")],
    as_json: JsonOption = False,
) -> None:
    """Enrol with a coordinator. Only public keys leave."""
    from kp_node.boundary import enrolment
    from kp_node.boundary.sync import sync_once

    home = open_home(context)
    joined = enrolment.join(home, sys.stdin.read() if token == "-" else token)
    with suppress(UnreachableError):  # the daemon will
        sync_once(home, joined)
    if as_json:
        print_json(
            {"name": joined.name, "coordinator": joined.rpc_address, "fingerprint": home.keys.fingerprint}
        )
        return
    say(f"Joined {joined.rpc_address} as {joined.name}.")
    say(f"Give the other members this fingerprint, not through the coordinator: {home.keys.fingerprint}")


@app.command()
def peers(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the other members, as the coordinator last gave them, and which are pinned."""
    from kp_node.store.peers import describe

    found = describe(open_home(context).db)
    if as_json:
        print_json(found)
    elif found:
        print_table(("Name", "Fingerprint", "State"), (list(peer.values()) for peer in found))
    else:
        say("No peers yet. The daemon fetches the list once the node has joined.")


@app.command()
def trust(
    context: typer.Context,
    name: PeerName,
    fingerprint: Annotated[str, typer.Argument(help="From that peer's own operator.")],
) -> None:
    """Pin a peer, so that its noise counts towards this node's privacy."""
    from kp_node.store.peers import differs_from_pin, pin

    home = open_home(context)
    pin(home.db, name, fingerprint, home.keys.fingerprint)
    say(f"Pinned {name}.")
    if differs_from_pin(home.db, name):
        warn(f"warning: the coordinator lists another fingerprint for {name}; that one is not trusted")


@app.command()
def untrust(context: typer.Context, name: PeerName) -> None:
    """Stop counting on a peer's noise, from the next round."""
    from kp_node.store.peers import unpin

    unpin(open_home(context).db, name)
    say(f"Unpinned {name}.")
