"""Privacy levels and visibilities, each declared strictest first, and the channel that a pair of them opens.

`federated` and `aggregated` are two channels, not two steps of one scale. Combining settings can close a
channel, but never swaps one for the other (promise 2).
"""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple, TypeVar


class PrivacyLevel(StrEnum):
    PRIVATE = "private"
    FEDERATED = "federated"
    AGGREGATED = "aggregated"


class Visibility(StrEnum):
    PRIVATE = "private"
    ORG = "org"
    NETWORK = "network"


class Label(NamedTuple):
    """The settings that a unit carries itself. `aggregated` with `network` allows either channel."""

    privacy_level: PrivacyLevel
    visibility: Visibility


Setting = TypeVar("Setting", bound=str)

_RANK = {str(value): rank for scale in (PrivacyLevel, Visibility) for rank, value in enumerate(scale)}


def strictest(*settings: Setting) -> Setting:
    return min(settings, key=_RANK.__getitem__)


def common_level(first: str, second: str) -> PrivacyLevel:
    """The level of a unit that two policies govern, each of which opens at most one channel."""
    return PrivacyLevel(first) if first == second else PrivacyLevel.PRIVATE


def level_under(level: str, ceiling: str) -> PrivacyLevel:
    """A level as it is, or private if the ceiling is below it."""
    return common_level(level, strictest(level, ceiling))


def level_within(level: str, own_level: str, own_visibility: str) -> PrivacyLevel:
    """A level as it is, or private if a unit's label does not allow its channel."""
    if own_level == PrivacyLevel.AGGREGATED and own_visibility != Visibility.NETWORK:
        return common_level(level, own_level)  # The label lets nothing leave, so it allows no gradients
    return level_under(level, own_level)


def both(first: tuple[str, str], second: tuple[str, str]) -> Label:
    """The label that allows a channel only if both labels do."""
    level = strictest(first[0], second[0])
    level = level_within(level_within(level, *first), *second)
    return Label(level, Visibility(strictest(first[1], second[1])))


def label_of(levels: Collection[PrivacyLevel], visibilities: Collection[Visibility]) -> Label:
    """The label of a log that states these settings. One that it does not state restricts nothing."""
    visibility = strictest(Visibility.NETWORK, *visibilities)
    if not levels:
        shared = visibility is Visibility.NETWORK
        return Label(PrivacyLevel.AGGREGATED if shared else PrivacyLevel.FEDERATED, visibility)
    level = strictest(*levels)
    return Label(strictest(*(level_within(level, stated, visibility) for stated in levels)), visibility)
