"""The settings in node.toml. The commented template beside this file is what `init` writes."""

from pydantic import Field

from kp_node.policy.rules import Ceiling
from kp_runtime.settings import Settings


class FederationSettings(Settings):
    tolerated_colluders: int = Field(default=1, ge=0)
    cpu_threads: int = Field(default=1, ge=1)


class LedgerSettings(Settings):
    keep_bytes_days: float = Field(default=30, ge=0, le=36_500)


class Config(Settings):
    privacy: Ceiling = Ceiling()
    federation: FederationSettings = FederationSettings()
    ledger: LedgerSettings = LedgerSettings()
