"""Privacy levels and visibilities, each declared strictest first."""

from enum import StrEnum
from typing import TypeVar


class PrivacyLevel(StrEnum):
    PRIVATE = "private"
    FEDERATED = "federated"
    AGGREGATED = "aggregated"


class Visibility(StrEnum):
    PRIVATE = "private"
    ORG = "org"
    NETWORK = "network"


Setting = TypeVar("Setting", bound=str)

_RANK = {str(value): rank for scale in (PrivacyLevel, Visibility) for rank, value in enumerate(scale)}


def strictest(*settings: Setting) -> Setting:
    return min(settings, key=_RANK.__getitem__)
