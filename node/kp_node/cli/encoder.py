"""The node's text encoder."""

from pathlib import Path
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_runtime.terminal import JsonOption, print_json, say

app = typer.Typer()


@app.command()
def encoder(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(help="The one to change to: english, multilingual, a hub id or a folder.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the text encoder, or change it while the daemon is stopped. Traces and budgets are kept."""
    from kp_node.admin.encoder_change import change_encoder
    from kp_node.boundary.encoder_download import locate_encoder
    from kp_proto.encoders import known_encoder

    home = open_home(context)
    encoder_id = change_encoder(home, locate_encoder(name)) if name else home.encoder_id
    known = known_encoder(encoder_id)
    if as_json:
        print_json({"name": known and known.name, "id": encoder_id})
    else:
        say(f"This node reads text with {f'the {known.name}' if known else 'its own'} encoder, {encoder_id}")


def encoder_files(home: Path) -> Path:
    """For a command that needs no node: the node's encoder if there is one, else the default."""
    from kp_node.boundary.encoder_download import locate_encoder
    from kp_node.home import ENCODER, is_initialised

    return home / ENCODER if is_initialised(home) else locate_encoder()
