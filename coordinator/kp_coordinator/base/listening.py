"""Opening a port that the settings name."""

import os
import socket

from kp_coordinator.base.settings import Address, CoordinatorSettings
from kp_proto.errors import PortError

_BACKLOG = 2048


def endpoint(address: Address, port: int) -> str:
    return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"


def listen(settings: CoordinatorSettings, key: str) -> socket.socket:
    address, port = settings.ports[key]
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        return socket.create_server((str(address), port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise PortError(
            f"cannot listen on {endpoint(address, port)}: {os.strerror(error.errno or 0)}; "
            f"see `{key}` and its address in coordinator.toml"
        ) from None
