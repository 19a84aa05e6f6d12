"""Joining a federation, and choosing whom to trust in it."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kp_node.cli.context import open_home
from kp_node.cli.tools import AcceptOption, accept_unedited, warn_of_readiness
from kp_proto.errors import KPError, NotFoundError, UnreachableError, ValidationError
from kp_runtime.terminal import JsonOption, print_json, print_table, say, warn

if TYPE_CHECKING:
    from kp_node.home import Home

app = typer.Typer()


@app.command()
def join(
    context: typer.Context,
    token: Annotated[str, typer.Argument(help="What `kp-coordinator invite` printed, or - to read it.")],
    skill: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also take this shared model as a federated skill.")
    ] = None,
    tools: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --skill: your own definitions of its tools.")
    ] = None,
    accept: AcceptOption = False,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For a new node, as for `init`; by default the federation's."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Enrol with a coordinator, making the node first if there is none. Only public keys leave."""
    from kp_node.boundary import enrolment
    from kp_node.boundary.encoder_download import locate_encoder
    from kp_node.boundary.sync import sync_once
    from kp_node.home import create_home, is_initialised
    from kp_node.skills.from_model import install_model
    from kp_node.skills.readiness import encoder_problem
    from kp_node.store.peers import roster
    from kp_proto.encoders import known_encoder
    from kp_proto.enrolment import decode_token
    from kp_runtime.tool_files import read_tools_file

    if (tools or accept) and not skill:
        raise typer.BadParameter("--tools and --accept need --skill")
    token = sys.stdin.read() if token == "-" else token
    needed, own_tools = decode_token(token).encoder, read_tools_file(tools) if tools else None
    if not is_initialised(context.obj):
        known = known_encoder(needed or "english")
        if not (encoder := encoder or (known.name if known else None)):
            raise ValidationError(
                f"the federation has its own text encoder, {needed[:80]}: ask a member for a copy of the "
                "`encoder` folder in their node's home, and pass it with --encoder"
            )
        warn(f"Made a node in {create_home(context.obj, locate_encoder(encoder)).path}.")
    home = open_home(context)
    joined = enrolment.join(home, token)
    with suppress(UnreachableError):  # the daemon will
        sync_once(home, joined)
    if skill:
        try:
            install_model(home, skill, own_tools)
        except KPError as error:
            raise ValidationError(f"joined as {joined.name}, but took no skill: {error}") from None
        if accept:
            accept_unedited(home, skill)
    federated = [name for name, entry in home.skills().installed.items() if entry.policy.sends_gradients]
    if problem := encoder_problem(home, needed):
        warn(f"warning: this node will decline every cycle, because {problem}")
    else:
        warn_of_readiness(home, federated)
    own = home.keys.fingerprint
    if as_json:
        facts = {"name": joined.name, "coordinator": joined.rpc_address, "fingerprint": own}
        print_json(facts | {"roster": roster(home.db, own)})
        return
    say(f"Joined {joined.rpc_address} as {joined.name}. This node's fingerprint is {own}")
    _say_roster(home)


@app.command()
def leave(
    context: typer.Context,
    force: Annotated[bool, typer.Option("--force", help="Even if the coordinator cannot be told.")] = False,
) -> None:
    """End the membership and drop the pins. Traces, budgets, the ledger and the shared models stay."""
    from kp_node.boundary import enrolment

    if not enrolment.leave(open_home(context), force=force):
        warn("warning: the coordinator was not told: ask its operator to revoke this member")
    say("Left the federation. Ask the other members to `untrust` this node.")


@app.command()
def reconnect(
    context: typer.Context,
    host: Annotated[str, typer.Argument(help="The coordinator's new name or address.")],
    rpc_port: Annotated[int | None, typer.Option(min=1, max=65535, help="If it has changed.")] = None,
    fleet_port: Annotated[int | None, typer.Option(min=1, max=65535, help="If it has changed.")] = None,
) -> None:
    """Dial the same coordinator at a new address. Needed only when the old one no longer answers."""
    from dataclasses import replace

    from kp_node.boundary.following import move
    from kp_node.store import membership

    home = open_home(context)
    if (joined := membership.read(home.db)) is None:
        raise NotFoundError("this node belongs to no federation: see `kp-node join`")
    moved = replace(
        joined,
        host=host.strip().lower().removesuffix("."),
        rpc_port=rpc_port or joined.rpc_port,
        fleet_port=fleet_port or joined.fleet_port,
    )
    say(f"This node now dials {move(home, moved).rpc_address}.")


@app.command()
def peers(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the other members and which are pinned, and show the roster's fingerprint."""
    from kp_node.store.peers import describe

    home = open_home(context)
    _refresh_roster(home)
    found = describe(home.db)
    if as_json:
        print_json(found)
        return
    if found:
        print_table(("Name", "Fingerprint", "State"), (list(peer.values()) for peer in found))
    _say_roster(home)


@app.command()
def trust(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="One peer's name.")] = None,
    fingerprint: Annotated[str | None, typer.Argument(help="From that peer's own operator.")] = None,
    roster: Annotated[
        str | None,
        typer.Option(metavar="FINGERPRINT", help="Pin all members: the roster's, from another operator."),
    ] = None,
) -> None:
    """Pin every member at once, or one peer, so that their noise counts towards this node's privacy."""
    from kp_node.store.peers import differs_from_pin, pin, pin_roster

    home = open_home(context)
    if roster is not None and name is None:
        _refresh_roster(home)
        names = pin_roster(home.db, roster, home.keys.fingerprint)
        say(f"Pinned {', '.join(names)}.")
        say("Hear from each that their node shows the same fingerprint, and `untrust` any that does not.")
    elif roster is None and name is not None and fingerprint is not None:
        _refresh_roster(home)
        pin(home.db, name, fingerprint, home.keys.fingerprint)
        say(f"Pinned {name}.")
        if differs_from_pin(home.db, name):
            warn(f"warning: the coordinator lists another fingerprint for {name}; that one is not trusted")
    else:
        raise ValidationError("give either --roster FINGERPRINT, or one peer's NAME and FINGERPRINT")


@app.command()
def untrust(context: typer.Context, name: Annotated[str, typer.Argument(help="The peer's name.")]) -> None:
    """Stop counting on a peer's noise, from the next round."""
    from kp_node.store.peers import unpin

    unpin(open_home(context).db, name)
    say(f"Unpinned {name}.")


def _refresh_roster(home: "Home") -> None:
    from kp_node.boundary.sync import refresh_roster

    try:
        refresh_roster(home)
    except KPError as error:
        warn(f"warning: going by the members as they were last listed: {error}")


def _say_roster(home: "Home") -> None:
    from kp_node.store.peers import describe, roster

    if not (fingerprint := roster(home.db, home.keys.fingerprint)):
        say("No peers yet. Once all have joined, `kp-node peers` shows the roster's fingerprint.")
        return
    listed = [peer for peer in describe(home.db) if peer["state"] != "pinned, not listed"]
    say(f"The roster of this node and {', '.join(peer['name'] for peer in listed)}: {fingerprint}")
    if any(peer["state"] != "trusted" for peer in listed):
        say("Once all have joined, compare it with every other operator, not through the coordinator.")
        say("Then each runs `kp-node trust --roster FINGERPRINT`.")
