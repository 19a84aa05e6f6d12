"""Noticing that a load left units private which the operator probably meant to share."""

import shlex

from kp_node.home import Home
from kp_node.ingest.loading import Counts
from kp_proto.levels import PrivacyLevel

_PRIVATE_UNASKED = "privacy_level = 'private' AND own_privacy_level IS NOT 'private'"


def newest_unit(home: Home) -> int:
    return int(home.db.value("SELECT coalesce(max(seq), 0) FROM units"))


def privacy_hint(home: Home, skill: str | None, counts: Counts, newest_before: int) -> str | None:
    """One line with the cause and the remedy, if there is anything to say."""
    skills = home.skills()
    if skill is None:
        unfiled = home.db.value(
            f"""SELECT count(*) FROM units WHERE seq > ? AND owner IS NULL AND {_PRIVATE_UNASKED}
                AND (skill IS NULL OR skill NOT IN (SELECT name FROM skills))""",
            (newest_before,),
        )
        if unfiled:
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
    if counts.duplicates and level is not PrivacyLevel.PRIVATE:
        held = home.db.value(f"SELECT count(*) FROM units WHERE skill = ? AND {_PRIVATE_UNASKED}", (skill,))
        if held:
            return (
                f"units of {skill!r} that were stored earlier as private: {held}; "
                f"to make them {level}, run {remedy}"
            )
    return None
