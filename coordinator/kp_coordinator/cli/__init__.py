"""The `kp-coordinator` command. Commands import what they need, so that `--help` and `status` are quick."""

from pathlib import Path
from typing import Annotated

import typer

from kp_coordinator.cli import members, pool, scheduling, service, status, training, upkeep
from kp_coordinator.cli.context import open_home
from kp_runtime import terminal
from kp_runtime.key_commands import encryption_app

app = terminal.new_app(
    "Coordinate a KnowledgePulse federation: its members, models, training cycles and pool."
)


@app.callback()
def choose_home(
    context: typer.Context,
    home: Annotated[
        Path,
        typer.Option(envvar="KP_COORDINATOR_HOME", metavar="DIR", help="Where settings, keys and data are."),
    ] = Path("~/.kp-coordinator"),
    _version: terminal.VersionOption = False,
) -> None:
    context.obj = home.expanduser()


for command in (service.init, service.run, status.status, members.invite, members.members, members.revoke):
    app.command()(command)
for upkeep_command in (training.train, scheduling.schedule, upkeep.doctor, upkeep.backup, upkeep.restore):
    app.command()(upkeep_command)
app.command()(upkeep.rotate_keys)
app.add_typer(training.models_app, name="models")
app.add_typer(encryption_app(lambda context: open_home(context).database), name="encryption")
app.add_typer(pool.pool_app, name="pool")


def main() -> None:
    terminal.run(app)
