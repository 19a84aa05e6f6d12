"""The settings in node.toml. The commented template beside this file is what `init` writes."""

from pathlib import Path

from pydantic import Field

from kp_node.policy.rules import Ceiling
from kp_runtime.schedule import CronLine, Schedule
from kp_runtime.settings import Settings


class FederationSettings(Settings):
    tolerated_colluders: int = Field(default=1, ge=0)
    cpu_threads: int = Field(default=1, ge=1)


class LedgerSettings(Settings):
    keep_bytes_days: float = Field(default=30, ge=0, le=36_500)


class ApiSettings(Settings):
    host: str = "127.0.0.1"
    port: int = Field(default=4318, ge=0, le=65535)
    grpc_port: int = Field(default=4317, ge=0, le=65535)
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    behind_tls_proxy: bool = False
    host_names: tuple[str, ...] = ()


class SkillRule(Settings):
    skill: str
    service: str = "*"
    agent: str = "*"


class OtlpSettings(Settings):
    rules: tuple[SkillRule, ...] = ()
    settle_seconds: float = Field(default=1, ge=0)
    rootless_seconds: float = Field(default=300, ge=0)


class RetentionSettings(Settings):
    days: float | None = Field(default=None, gt=0, le=36_500)


class SharingSettings(Schedule):
    schedule: CronLine = "0 3 * * *"


class Config(Settings):
    privacy: Ceiling = Ceiling()
    federation: FederationSettings = FederationSettings()
    sharing: SharingSettings = SharingSettings()
    ledger: LedgerSettings = LedgerSettings()
    api: ApiSettings = ApiSettings()
    otlp: OtlpSettings = OtlpSettings()
    retention: RetentionSettings = RetentionSettings()
