"""The node that a command was pointed at."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from kp_node.home import Home


def open_home(context: typer.Context) -> "Home":
    from kp_node.home import Home

    return Home(context.obj)
