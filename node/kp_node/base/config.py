"""The settings in node.toml. The commented template beside this file is what `init` writes."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, HttpUrl, TypeAdapter

from kp_node.base.policy import Ceiling
from kp_runtime.schedule import CronLine, Schedule, ZoneName
from kp_runtime.settings import Settings

_CLOCK_TIME = "([01][0-9]|2[0-4]):[0-5][0-9]"


class FederationSettings(Settings):
    tolerated_colluders: int = Field(default=1, ge=0)
    allow_unpinned_rounds: bool = False
    offers_per_day: int = Field(default=48, ge=1)
    cpu_threads: int = Field(default=1, ge=1)
    hours: str | None = Field(default=None, pattern=f"^{_CLOCK_TIME}-{_CLOCK_TIME}$")
    timezone: ZoneName = "UTC"
    proxy: str | None = Field(default=None, pattern="^(http://[^/]+/?)?$")

    def trains_at(self, moment: datetime) -> bool:
        if self.hours is None:
            return True
        start, end = self.hours.split("-")
        now = f"{moment.astimezone(ZoneInfo(self.timezone)):%H:%M}"
        return start <= now < end if start < end else not end <= now < start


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


class OperationsSettings(Settings):
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=0, le=65535)


def _base_url(text: str) -> str:
    """One spelling for each endpoint, with no place for a secret, since the ledger lists it."""
    url = TypeAdapter(HttpUrl).validate_python(text)
    if url.username or url.password or url.query is not None or url.fragment is not None:
        raise ValueError("a base URL has no login, query or fragment")
    return str(url).rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_base_url)]
ProviderName = Literal["openai", "anthropic", "ollama"]


class ModelSettings(Settings):
    base_url: BaseUrl | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | Literal["model"] = 0.2
    api_key_env: str | None = Field(default=None, pattern="^[A-Z_][A-Z0-9_]*$")
    timeout_seconds: float = Field(default=300, gt=0, le=3600)
    part_length: int = Field(default=4000, ge=200, le=20_000)


class LLMSettings(ModelSettings):
    provider: ProviderName | None = None
    model: str | None = None
    on_premises: tuple[BaseUrl, ...] = ()


class SignInSettings(Settings):
    issuer: BaseUrl
    client_id: str
    client_secret_env: str | None = Field(default=None, pattern="^[A-Z_][A-Z0-9_]*$")
    name_claim: str = "email"


class Config(Settings):
    privacy: Ceiling = Ceiling()
    federation: FederationSettings = FederationSettings()
    sharing: SharingSettings = SharingSettings()
    ledger: LedgerSettings = LedgerSettings()
    api: ApiSettings = ApiSettings()
    sign_in: SignInSettings | None = None
    operations: OperationsSettings = OperationsSettings()
    otlp: OtlpSettings = OtlpSettings()
    retention: RetentionSettings = RetentionSettings()
    llm: LLMSettings = LLMSettings()
