"""The keys with which agents call the node."""

from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say, warn

app = new_app("Issue and revoke agents' API keys.")


@app.command()
def create(
    context: typer.Context,
    agent: Annotated[str, typer.Argument(help="The agent's name. It owns what is sent with the key.")],
    skill: Annotated[
        str | None, typer.Option(metavar="NAME", help="File what is sent with the key under this skill.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a new key. The node keeps only its hash."""
    from kp_node.store import api_keys

    home = open_home(context)
    if skill is not None:
        home.skills().require(skill)
    key = api_keys.create(home.db, agent, skill)
    if as_json:
        prefix = api_keys.prefix_of(key)
        print_json({"api_key": key, "key_prefix": prefix, "agent": api_keys.agent_id(agent), "skill": skill})
        return
    say(key)
    warn(f"Give this to {agent} as KP_API_KEY. It cannot be shown again.")


@app.command(name="list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the keys by their first characters."""
    from kp_node.store import api_keys

    found = api_keys.describe(open_home(context).db)
    if as_json:
        print_json(found)
    elif found:
        print_table(("Key", "Agent", "Skill", "Created", "Revoked"), (list(key.values()) for key in found))
    else:
        say("No keys yet, so no agent can call this node. Issue one with `kp-node keys create AGENT`.")


@app.command()
def revoke(
    context: typer.Context,
    key: Annotated[str, typer.Argument(help="A key as `keys list` shows it, or an agent for all its keys.")],
    as_json: JsonOption = False,
) -> None:
    """Refuse a key from the next call on. What was sent with it stays."""
    from kp_node.store import api_keys

    revoked = api_keys.revoke(open_home(context, apply_policy=False).db, key)
    if as_json:
        print_json({"revoked": revoked})
    else:
        say(f"Revoked {', '.join(revoked)}.")
