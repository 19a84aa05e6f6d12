"""Setting up the coordinator, running it, and asking how it is."""

import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from kp_coordinator.cli.context import open_home
from kp_runtime.terminal import JsonOption, print_fields, print_json, say, start_logging

if TYPE_CHECKING:
    from kp_coordinator.base.home import Home


def init(
    context: typer.Context,
    host: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name that members dial.  [default: localhost]")
    ] = None,
    rpc_port: Annotated[int | None, typer.Option(help="For enrolment and models.  [default: 7443]")] = None,
    fleet_port: Annotated[int | None, typer.Option(help="For training rounds.  [default: 7444]")] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="By default every interface, or loopback for a loopback host."),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="How every member reads text: english, multilingual, or another encoder's id.  "
            "[default: english]",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Create the settings, a private certificate authority and the database. No key is ever replaced."""
    from kp_coordinator.base.home import initialise

    choices = {"host": host, "rpc_port": rpc_port, "fleet_port": fleet_port, "listen": listen}
    choices["encoder"] = encoder
    home = initialise(context.obj, {key: value for key, value in choices.items() if value is not None})
    if as_json:
        print_json(addresses(home))
    else:
        print_fields(addresses(home))
        say(
            "Next, with `kp-coordinator`: `models add SKILL.md`, `schedule CRON`, `invite NAME...` and `run`."
        )


def run(context: typer.Context) -> None:
    """Serve members and run cycles, until SIGTERM or Ctrl-C."""
    for number in (signal.SIGTERM, signal.SIGINT):  # until the daemon is up and handles them itself
        signal.signal(number, lambda *_: sys.exit(0))
    from kp_coordinator.daemon import running

    start_logging()
    running.run(open_home(context))


def addresses(home: "Home") -> dict[str, object]:
    from kp_proto.encoders import encoder_name

    return {
        "home": str(home.path),
        "host": home.settings.host,
        "listen": str(home.settings.listen_address),
        "rpc_port": home.settings.rpc_port,
        "fleet_port": home.settings.fleet_port,
        "encoder": encoder_name(home.settings.encoder),
    }
