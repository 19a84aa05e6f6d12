"""Noticing that a load left units private which the operator probably meant to share."""

import shlex

from kp_node.home import Home
from kp_node.ingest.loading import Counts
from kp_node.store import loads
from kp_proto.levels import PrivacyLevel


def privacy_hint(home: Home, skill: str | None, counts: Counts, newest_before: int) -> str | None:
    """One line with the cause and the remedy, if there is anything to say."""
    skills = home.skills()
    if skill is None:
        if unfiled := loads.count_unfiled(home.db, newest_before):
            return (
                f"units that are private because they name no installed skill: {unfiled}; to change that, "
                "load them again with --skill NAME, then run `kp-node skills set NAME --apply-to-stored`"
            )
        return None
    remedy = f"`kp-node skills set {shlex.quote(skill)} --apply-to-stored`"
    if skill not in skills.installed:
        return (
            f"no skill is named {skill!r}, so these units are private; "
            f"add it with `kp-node skills add`, then run {remedy}"
        )
    level = skills.policy(skill).privacy_level
    could_open = counts.duplicates and level is not PrivacyLevel.PRIVATE
    if could_open and (held := loads.count_private_unasked(home.db, skill)):
        return (
            f"units of {skill!r} that were stored earlier as private: {held}; "
            f"to make them {level}, run {remedy}"
        )
    return None
