"""What could leave for the pool: true counts and their chances, for the operator alone. It draws no noise."""

from typing import Any

from kp_node.boundary.budget import closed_to_patterns
from kp_node.home import Home
from kp_node.learning import patterns
from kp_node.sharing.releases import roster_of, sequences_of
from kp_node.sharing.review import items_of
from kp_node.sharing.timetable import next_release
from kp_node.store.skills import InstalledSkill
from kp_proto.patterns import quality, summary

_LIKELY = 0.5
_SHOWN_CHANCE = 0.001


def preview(home: Home, only: str | None = None) -> list[dict[str, Any]]:
    skills = home.skills()
    return [
        {
            "name": installed.skill.name,
            **installed.policy.settings(),
            "can_leave": installed.policy.describe(),
            **_patterns(home, installed),
            "authored": [item.summary() for item in items_of(home, installed)],
            "next_release": next_release(home, installed.skill.name)
            if installed.policy.sends_patterns
            else None,
        }
        for installed in (skills.installed.values() if only is None else [skills.require(only)])
    ]


def _patterns(home: Home, installed: InstalledSkill) -> dict[str, Any]:
    policy, roster = installed.policy, roster_of(home, installed)
    tallies = patterns.tally(sequences_of(home, installed.skill.name, roster).values())
    held_back = closed_to_patterns(home.db, installed.skill.name, roster)
    held_back["no allowed tool"] = len(roster.units) - sum(figures.uses for figures in tallies.values())
    candidates = []
    for stages, figures in sorted(tallies.items(), key=lambda item: -item[1].uses):
        chance = patterns.chance(figures.uses, policy.epsilon, policy.delta)
        reason = "too few units" if chance < _LIKELY else None
        if chance >= _SHOWN_CHANCE:
            pattern = patterns.pattern_of(stages, figures)
            score = quality(pattern, installed.domain)
            reason = reason or ("score" if score < installed.skill.kp.quality_threshold else None)
            candidates.append(
                {
                    "sequence": summary(pattern.stages),
                    "units": figures.uses,
                    "chance": round(chance, 3),
                    "score": round(score, 3),
                    "held_back": reason,
                }
            )
        if reason:
            held_back[reason] += figures.uses
    return {
        "threshold": patterns.threshold(policy.epsilon, policy.delta),
        "candidates": candidates,
        "held_back": dict(+held_back),
    }
