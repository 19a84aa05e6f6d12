"""The `kp-node` command. Each command imports what it needs when it runs, so that all start quickly."""

import os
from pathlib import Path
from typing import Annotated

import typer

from kp_node.cli import (
    advise,
    audit,
    console,
    demo,
    encoder,
    encryption,
    evaluate,
    experiment,
    federation,
    ingest,
    keys,
    models,
    node,
    operating,
    pool,
    review,
    sharing,
    skills,
    sop,
    tools,
    units,
    users,
)
from kp_runtime import terminal

app = terminal.new_app("Keep your agents' traces at home, and still learn from every member.")


@app.callback()
def choose_home(
    context: typer.Context,
    home: Annotated[
        Path, typer.Option(envvar="KP_NODE_HOME", metavar="DIR", help="The node's folder.")
    ] = Path("~/.kp-node"),
    _version: terminal.VersionOption = False,
) -> None:
    context.obj = home.expanduser()


for commands in (
    demo,
    evaluate,
    node,
    encoder,
    federation,
    ingest,
    units,
    advise,
    sharing,
    console,
    operating,
):
    app.add_typer(commands.app)
app.add_typer(skills.app, name="skills")
app.add_typer(tools.app, name="tools")
app.add_typer(models.app, name="models")
app.add_typer(experiment.app, name="experiment")
app.add_typer(keys.app, name="keys")
app.add_typer(encryption.app, name="encryption")
app.add_typer(users.app, name="users")
app.add_typer(sop.app, name="sop")
app.add_typer(review.app, name="review")
app.add_typer(pool.app, name="pool")
app.add_typer(audit.app, name="audit")


def main() -> None:
    # The products here are small, and on a busy host BLAS's threads spend most of their time waiting for each
    # other. The daemon sets its own number.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    terminal.run(app)
