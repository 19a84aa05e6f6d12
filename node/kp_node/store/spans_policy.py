"""The policy of spans that have waited: loosening applies only to what arrives later."""

import json
from collections.abc import Iterable
from functools import reduce
from typing import Any

from kp_node.base.policy import Policy
from kp_node.store.skills import Skills
from kp_proto.levels import PrivacyLevel, Visibility
from kp_runtime.database import Database


def strictest_since(db: Database, skills: Skills, names: Iterable[str | None], journal: int) -> Policy:
    """The strictest that any of the skills has been from that entry of the journal until now."""
    policies = []
    for name in names:
        policies.append(skills.policy(name))
        changes = db.execute(
            """SELECT number, detail FROM journal
               WHERE subject = ? AND event IN ('policy', 'skill removed') ORDER BY number DESC""",
            (name,),
        )
        for number, detail in changes.fetchall():
            policies.append(_policy(settings) if (settings := json.loads(detail)) else skills.without_skill)
            if number <= journal:
                break
        else:
            policies.append(skills.without_skill)
    return reduce(Policy.meet, policies)


def _policy(settings: dict[str, Any]) -> Policy:
    level, visibility = PrivacyLevel(settings["privacy_level"]), Visibility(settings["visibility"])
    return Policy(level, visibility, settings["epsilon"], settings["delta"])
