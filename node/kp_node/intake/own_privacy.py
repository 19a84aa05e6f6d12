"""The privacy settings that a log carries itself."""

import re
from difflib import get_close_matches
from enum import StrEnum
from functools import lru_cache
from typing import TypeVar

from kp_proto.errors import Issue, ValidationError
from kp_proto.levels import PrivacyLevel, Visibility, label_of
from kp_proto.units import JsonObject

_Scale = TypeVar("_Scale", bound=StrEnum)

_NAMES = {"privacylevel": "privacy_level", "privacy": "privacy_level", "visibility": "visibility"}
_LONGEST_KEY = 40
_DECORATION = re.compile(r"^(?:kp|x)[\W_]|[\W_]")


def privacy_of(holders: dict[str, JsonObject]) -> JsonObject:
    """The metadata fields for a log: its strictest own settings, or else a request for its skill's."""
    levels: list[PrivacyLevel] = []
    visibilities: list[Visibility] = []
    for prefix, holder in holders.items():
        for key, value in holder.items():
            meaning = None if value is None else _meaning(key[:_LONGEST_KEY])
            if meaning == "privacy_level":
                levels.append(_setting(PrivacyLevel, value, prefix + key))
            elif meaning == "visibility":
                visibilities.append(_setting(Visibility, value, prefix + key))
    return privacy_fields(levels, visibilities)


def privacy_fields(levels: list[PrivacyLevel], visibilities: list[Visibility]) -> JsonObject:
    if not levels and not visibilities:
        return {
            "privacy_level": PrivacyLevel.PRIVATE,
            "visibility": Visibility.PRIVATE,
            "x_policy_inherited": True,
        }
    level, visibility = label_of(levels, visibilities)
    return {"privacy_level": level, "visibility": visibility}


@lru_cache(maxsize=1024)
def _meaning(key: str) -> str | None:
    """`privacyLevel`, `kp.privacy_level` and `privacy_levle` all count: ignoring one would loosen the log."""
    close = get_close_matches(_DECORATION.sub("", key.lower()), _NAMES, n=1, cutoff=0.88)
    return _NAMES[close[0]] if close else None


def _setting(scale: type[_Scale], value: object, path: str) -> _Scale:
    try:
        return scale(str(value).strip().lower())
    except ValueError:
        raise ValidationError.of(Issue(path, f"should be one of {', '.join(scale)}")) from None
