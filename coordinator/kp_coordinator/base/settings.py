"""What coordinator.toml may hold."""

import re
from importlib.resources import files
from ipaddress import IPv4Address, IPv6Address, ip_address
from string import Template
from typing import Annotated, Self

from pydantic import Field, IPvAnyAddress, field_validator, model_validator

from kp_proto.advisor import DEFAULT_ENCODER, DEFAULT_ROUNDS
from kp_proto.encoders import ENCODER_ID, known_encoder
from kp_proto.limits import MAX_ROUNDS, MAX_TIMEOUT_SECONDS
from kp_runtime.settings import Settings

_HOST_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")

Address = IPv4Address | IPv6Address
Port = Annotated[int, Field(ge=1, le=65535)]
Writes = Annotated[int, Field(ge=1, le=10**9)]
Timeout = Annotated[float, Field(gt=0, le=MAX_TIMEOUT_SECONDS)]


def as_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


class CoordinatorSettings(Settings):
    host: str = "localhost"
    listen: IPvAnyAddress | None = None
    rpc_port: Port = 7443
    fleet_port: Port = 7444
    operations_port: Port | None = None
    operations_listen: IPv4Address = IPv4Address("127.0.0.1")
    rounds: int = Field(default=DEFAULT_ROUNDS, ge=1, le=MAX_ROUNDS)
    encoder: str = DEFAULT_ENCODER
    offer_timeout_seconds: Timeout = 300
    round_timeout_seconds: Timeout = 30
    rejoin_timeout_seconds: float = Field(default=600, ge=0, le=MAX_TIMEOUT_SECONDS)
    writes_new: Writes = 1000
    writes_established: Writes = 3000
    writes_leading: Writes = 10_000
    write_window_seconds: float = Field(default=3600, gt=0, le=86_400)

    @field_validator("host")
    @classmethod
    def _check_host(cls, host: str) -> str:
        host = host.strip().lower().removesuffix(".")
        address = as_address(host)
        if address and address.is_unspecified:
            raise ValueError("members cannot dial this address: give it as `listen`, and a name as `host`")
        if "%" in host or not (address or _HOST_NAME.fullmatch(host)):
            raise ValueError("give a DNS name in ASCII or an IP address, with no scheme, brackets or port")
        return host

    @field_validator("encoder")
    @classmethod
    def _name_to_id(cls, encoder: str) -> str:
        if known := known_encoder(encoder):
            return known.id
        if not ENCODER_ID.fullmatch(encoder):
            raise ValueError("give english, multilingual, or the id that `kp-node encoder` shows")
        return encoder

    @model_validator(mode="after")
    def _check_ports(self) -> Self:
        if self.rpc_port == self.fleet_port:
            raise ValueError("rpc_port and fleet_port must differ")
        if self.operations_port in (self.rpc_port, self.fleet_port):
            raise ValueError("operations_port must not be a port that members dial")
        return self

    @property
    def listen_address(self) -> Address:
        if self.listen:
            return ip_address(str(self.listen))
        if self.host.rpartition(".")[2] == "localhost":
            return IPv4Address("127.0.0.1")
        address = as_address(self.host)
        if address and address.is_loopback:
            return address
        return IPv6Address("::") if isinstance(address, IPv6Address) else IPv4Address("0.0.0.0")

    @property
    def ports(self) -> dict[str, tuple[Address, int]]:
        """Where the daemon listens, by the name of the setting."""
        ports = {key: (self.listen_address, getattr(self, key)) for key in ("rpc_port", "fleet_port")}
        if self.operations_port:
            ports["operations_port"] = (self.operations_listen, self.operations_port)
        return ports

    def as_toml(self) -> str:
        template = Template(
            files("kp_coordinator.base").joinpath("coordinator.toml").read_text(encoding="utf-8")
        )
        listen = f'listen = "{self.listen}"' if self.listen else '# listen = "0.0.0.0"'
        port = self.operations_port
        operations = f"operations_port = {port}" if port else "# operations_port = 7445"
        return template.substitute(dict(self), listen=listen, operations_port=operations)
