"""Where a language model runs. Only the operator can know: a loopback port may be a tunnel to anywhere."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from kp_node.base.config import Config
from kp_node.boundary.proxy import is_loopback
from kp_node.home import CONFIG, Home
from kp_runtime.settings import read_settings

_RELAYED = ("-cloud", ":cloud")  # A local Ollama passes these models' requests on to ollama.com


@dataclass(frozen=True)
class Parcel:
    """Every request that one document makes for a language model, fixed before the first is sent."""

    base_url: str
    path: str
    provider: str
    model: str
    requests: tuple[bytes, ...] = field(repr=False)
    remote_host: str | None = None
    """Where Ollama says that it passes this model's requests on to."""

    @property
    def url(self) -> str:
        return self.base_url + self.path

    @cached_property
    def digest(self) -> str:
        """What the operator consents to: these bytes, this endpoint and this model."""
        hashes = [hashlib.sha256(request).hexdigest() for request in self.requests]
        return hashlib.sha256(json.dumps([self.url, self.model, hashes]).encode()).hexdigest()


def is_on_premises(home: Home, parcel: Parcel) -> bool:
    """As node.toml itself declares it, unless the model is relayed. No environment variable can add one."""
    declared = read_settings(home.path / CONFIG, Config).llm.on_premises
    relayed = parcel.remote_host is not None or parcel.model.lower().endswith(_RELAYED)
    return parcel.base_url in declared and not relayed


def is_protected(parcel: Parcel) -> bool:
    """Whether the way there is safe from eavesdroppers."""
    url = urlsplit(parcel.url)
    return url.scheme == "https" or is_loopback(url.hostname or "")
