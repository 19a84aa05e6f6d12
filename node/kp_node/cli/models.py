"""The federation's shared models, as this node holds them."""

from pathlib import Path
from typing import Annotated

import typer

from kp_node.cli.tools import open_refreshed
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say

app = new_app("See the federation's shared models, and fetch their definitions.")


@app.command(name="list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the shared models, and how many of this node's tools are mapped to each."""
    from kp_node.skills.from_model import describe_models

    found = describe_models(open_refreshed(context))
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ("Model", "Tools", "Version", "Own tools mapped", "State"),
            (
                (
                    model["name"],
                    model["tools"],
                    model["version"] or "not trained",
                    f"{model['mapped']} of {model['own_tools']}" if model["own_tools"] else "-",
                    model["state"],
                )
                for model in found
            ),
        )
    else:
        say("No shared model has reached this node. They arrive after `kp-node join`.")


@app.command()
def fetch(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The model's name.")],
    folder: Annotated[Path, typer.Argument(help="Where to write SKILL.md and tools.json.")],
) -> None:
    """Write a model's SKILL.md and tool definitions into a folder, to read or adapt before `skills add`."""
    from kp_node.skills.from_model import model_files
    from kp_node.skills.skill_files import write_files

    text, tools = model_files(open_refreshed(context).db, name)
    write_files(folder, text, tools)
    say(f"Wrote SKILL.md and tools.json, with {len(tools)} tools, to {folder}.")
