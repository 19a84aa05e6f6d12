"""Which skills a run's spans point to. No framework names one."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from kp_node.base.config import SkillRule
from kp_node.intake.otlp.span import Span


def skills_of(spans: Sequence[Span], rules: Sequence[SkillRule]) -> list[str]:
    """The run is filed under the first and restricted by all. `spans` has the outermost first."""
    named = [name for span in spans for name in span.skills]
    keyed = [span.key_skill for span in spans if span.key_skill]
    agents = {(span.service, span.agent) for span in spans if span.agent}
    services = {span.service for span in spans if span.kind != "other"} - {service for service, _ in agents}
    matched = {_first_match(rules, *sender) for sender in agents | {(service, "") for service in services}}
    ruled = [rule.skill for rule in rules if rule in matched]
    return list(dict.fromkeys(named + keyed + ruled))


def _first_match(rules: Sequence[SkillRule], service: str, agent: str) -> SkillRule | None:
    matching = (
        rule for rule in rules if fnmatchcase(service, rule.service) and fnmatchcase(agent, rule.agent)
    )
    return next(matching, None)
