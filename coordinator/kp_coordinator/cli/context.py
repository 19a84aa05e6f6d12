"""The home that `--home` chose."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from kp_coordinator.base.home import Home


def open_home(context: typer.Context) -> "Home":
    from kp_coordinator.base.home import Home

    return Home(context.obj)
