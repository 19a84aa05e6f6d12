"""The privacy settings that a log carries itself."""

import re
from typing import Any

from kp_proto.errors import Issue, ValidationError
from kp_proto.levels import PrivacyLevel, Setting, Visibility, strictest
from kp_proto.units import JsonObject

# Spellings such as `privacyLevel` and `kp.privacy_level` mean the same, and ignoring them would loosen.
_KEY = re.compile(r"\s*(?:(?:kp|x)[._-])?(?:(?P<level>privacy(?:[ _-]?level)?)|visibility)\s*", re.IGNORECASE)


def privacy_of(log: JsonObject) -> JsonObject:
    """The metadata fields for a log: its strictest own settings, or else a request for its skill's."""
    levels: list[PrivacyLevel] = []
    visibilities: list[Visibility] = []
    metadata = log.get("metadata")
    if metadata is not None and not isinstance(metadata, dict):
        raise ValidationError.of(Issue("metadata", "should be an object or null"))
    for prefix, holder in (("", log), ("metadata.", metadata or {})):
        for key, value in holder.items():
            if value is None or not (match := _KEY.fullmatch(key)):
                continue
            if match["level"]:
                levels.append(_setting(PrivacyLevel, value, prefix + key))
            else:
                visibilities.append(_setting(Visibility, value, prefix + key))
    if not levels and not visibilities:
        return {
            "privacy_level": PrivacyLevel.PRIVATE,
            "visibility": Visibility.PRIVATE,
            "x_policy_inherited": True,
        }
    return {
        "privacy_level": strictest(PrivacyLevel.AGGREGATED, *levels),
        "visibility": strictest(Visibility.NETWORK, *visibilities),
    }


def _setting(scale: type[Setting], value: Any, path: str) -> Setting:
    try:
        return scale(str(value).strip().lower())
    except ValueError:
        raise ValidationError.of(Issue(path, f"should be one of {', '.join(scale)}")) from None
