"""Making, running and looking at a node."""

import logging
import os
from dataclasses import asdict
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_proto.errors import AuthenticationError
from kp_runtime.terminal import JsonOption, print_fields, print_json, say, start_logging

app = typer.Typer()


@app.command()
def init(
    context: typer.Context,
    encoder: Annotated[
        str,
        typer.Option(metavar="NAME", help="How it reads text: english, multilingual, a hub id or a folder."),
    ] = "english",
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
def run(
    context: typer.Context,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="P", help="For HTTP; by default 4318, and 0 picks one."),
    ] = None,
    grpc_port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="P", help="For OTLP over gRPC; by default 4317.")
    ] = None,
) -> None:
    """Run the daemon, which serves the HTTP API, OTLP and MCP to your agents, and takes part in cycles."""
    from kp_node import daemon

    start_logging()
    home = open_home(context)
    chosen = {name: value for name, value in (("port", port), ("grpc_port", grpc_port)) if value is not None}
    daemon.run(home, home.config.api.model_copy(update=chosen))
    # Threads may be in the middle of native code, which does not survive the interpreter's own shutdown.
    logging.shutdown()
    os._exit(0)


@app.command()
def mcp(
    url: Annotated[
        str | None,
        typer.Option(help="The daemon's address; by default KP_NODE_URL, or the standard port here."),
    ] = None,
) -> None:
    """Serve MCP on standard input and output, by calling a running daemon with the key in KP_API_KEY."""
    from kp_node.api.mcp_tools import new_server
    from kp_node.client import Client

    if not os.environ.get("KP_API_KEY"):
        raise AuthenticationError("set KP_API_KEY to a key from `kp-node keys create AGENT`")
    start_logging()
    client = Client(url)
    new_server(lambda _: client).run()


@app.command()
def status(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show what the node holds, what it has spent and whom it trusts."""
    from kp_node.admin.status import node_status, sharing_readiness

    home = open_home(context)
    state, readiness = node_status(home), sharing_readiness(home)
    if as_json:
        print_json(state | {"readiness": {skill: asdict(found) for skill, found in readiness.items()}})
        return
    peers, spent, api = state["peers"], state["epsilon_spent"], state["api"]
    releases = state["next_releases"]
    member = state["name"] and f"{state['name']} at {state['coordinator']}"
    if state["shut_out"]:
        member = f"SHUT OUT: {state['coordinator']} no longer accepts {state['name']}"
    models = ", ".join(f"{name} (version {version})" for name, version in state["shared_models"].items())
    sharing = "nothing reaches the federation" if state["shut_out"] else "as each skill allows"
    print_fields(
        {
            "Home": state["home"],
            "Daemon": "running" if state["running"] else "not running",
            "API": api["url"] if api else "not listening",
            "OTLP over gRPC": f"port {api['grpc_port']}" if api and api["grpc_port"] else "not listening",
            "Fingerprint": state["fingerprint"],
            "Federation": member or "none: see `kp-node join`",
            "Peers": f"{peers['trusted']} of {peers['listed']} pinned",
            "Roster": state["roster"] or "none",
            "Skills": state["skills"],
            "Units": ", ".join(f"{count} {level}" for level, count in state["units"].items()),
            "Unmatched": f"{state['units_without_skill']} without an installed skill (private)",
            "Unknown formats": _unknown_formats(**state["unknown_formats"]),
            "Waiting spans": state["waiting_spans"],
            "Shared models": models or "none",
            "Most ε spent": ", ".join(f"{spent[skill]:.2f} on {skill}" for skill in spent) or "none",
            "Sharing": state["stopped"] or ("paused" if state["paused"] else sharing),
            "Coordinator reached": state["coordinator_reached_at"] or "never",
            "Next cycle": state["next_cycle"] or "none is scheduled",
            "Next release": ", ".join(f"{skill} at {releases[skill]}" for skill in releases) or "none",
            "Pool": f"{state['pool']} entries, and {state['outbox']} messages waiting to be sent",
            "Ledger": f"{state['ledger']['entries']} entries, {state['ledger']['witnessed']} cosigned",
        }
    )
    if problem := state["coordinator_problem"]:
        say(f"The last call to the coordinator: {problem}")
    for skill, found in readiness.items():
        for line in found.lines(skill):
            say(line)
    if state["cycle_skipped"]:
        say(f"The coordinator's last slot was skipped: {state['cycle_skipped']}")
    for skill, reason in state["releases_skipped"].items():
        say(f"The last release of {skill} was skipped: {reason}")
    for doubt in state["private_by_doubt"]:
        say(f"Traces that are private because {doubt['cause']}: {doubt['traces']}.")
        say(f"  For later traces, {doubt['remedy']}.")
    if pending := state["pending_skills"]:
        say(f"Skills that await your approval: {pending}. See `kp-node skills pending`.")
    if peers["problem"]:
        say(f"This node declines every cycle: {peers['problem']}.")
    elif (gain := peers["signal_gain_if_all_pinned"]) > 1:
        say(f"Pinning every peer would make this node's signal {gain} times as strong at the same ε.")


def _unknown_formats(files: list[str], spans: dict[str, int]) -> str:
    """The newest files and the commonest spans. The JSON has more."""
    kinds = (("files", len(files), files[-3:]), ("spans", sum(spans.values()), list(spans)[:3]))
    return (
        "; ".join(f"{kind}: {count} ({', '.join(names)})" for kind, count, names in kinds if count) or "none"
    )
