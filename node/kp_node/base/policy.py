"""Which privacy settings hold for a skill: the strictest wins, and doubt means private (promise 2).

Nothing here touches a file or the database.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from kp_proto import limits
from kp_proto.levels import PrivacyLevel, Visibility, common_level, level_under, level_within, strictest
from kp_proto.skill_md import Skill
from kp_runtime.settings import Settings

DEFAULT_EPSILON = 4.0
DEFAULT_DELTA = 1e-6

_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Ceiling(Settings):
    """Limits from one source. What it leaves unset, it does not restrict."""

    privacy_level: Annotated[PrivacyLevel | None, _ANY_CASE] = None
    visibility: Annotated[Visibility | None, _ANY_CASE] = None
    epsilon: float | None = Field(default=None, ge=limits.MIN_EPSILON, le=limits.MAX_EPSILON)
    delta: float | None = Field(default=None, ge=limits.MIN_DELTA, le=limits.MAX_DELTA)


@dataclass(frozen=True)
class Policy:
    """The settings that hold, and for each the source that decided it."""

    privacy_level: PrivacyLevel
    visibility: Visibility
    epsilon: float
    delta: float
    decided_by: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def sends_gradients(self) -> bool:
        return self.privacy_level is PrivacyLevel.FEDERATED and self.visibility is not Visibility.PRIVATE

    @property
    def sends_patterns(self) -> bool:
        return self.privacy_level is PrivacyLevel.AGGREGATED and self.visibility is Visibility.NETWORK

    def within(self, own_level: PrivacyLevel, own_visibility: Visibility) -> Self:
        """The policy of a unit that carries a label of its own."""
        level = level_within(self.privacy_level, own_level, own_visibility)
        return replace(self, privacy_level=level, visibility=strictest(self.visibility, own_visibility))

    def meet(self, other: "Policy") -> "Policy":
        """The policy of a unit that has stood under both."""
        return Policy(
            common_level(self.privacy_level, other.privacy_level),
            strictest(self.visibility, other.visibility),
            min(self.epsilon, other.epsilon),
            min(self.delta, other.delta),
        )

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Ceiling.model_fields}

    def describe(self) -> str:
        """What can leave, in a few words."""
        if self.sends_gradients:
            return "masked, noised gradients"
        return "noised tool patterns" if self.sends_patterns else "nothing"


def policy_of(skill: Skill, operator: Ceiling, node: Ceiling) -> Policy:
    """The policy of an installed skill, from its SKILL.md, `skills set` and node.toml."""
    sources: dict[str, Ceiling] = {}
    if skill.problems:
        sources["an error in SKILL.md"] = _PRIVATE
    elif not skill.kp.knowledge_capture:
        sources["SKILL.md (knowledge_capture is not true)"] = _PRIVATE
    written = {name: getattr(skill.kp, name) for name in Ceiling.model_fields}
    sources["skills set"] = operator
    sources["SKILL.md"] = Ceiling(**{name: written[name] for name in written if name in skill.declared})
    sources["default"] = Ceiling(**{name: written[name] for name in written if name not in skill.declared})
    # The skill chooses the channel. node.toml can close that channel, but cannot choose the other.
    chosen, policy = _resolve(sources).privacy_level, _resolve(sources | {"node.toml": node})
    return replace(policy, privacy_level=level_under(chosen, policy.privacy_level))


def policy_without_skill(node: Ceiling) -> Policy:
    """The policy of a unit that names no skill, or one that is not installed."""
    return _resolve({"no skill": _PRIVATE, "node.toml": node})


_PRIVATE = Ceiling(privacy_level=PrivacyLevel.PRIVATE)
_UNRESTRICTED = {"visibility": Visibility.NETWORK, "epsilon": DEFAULT_EPSILON, "delta": DEFAULT_DELTA}


def _resolve(sources: dict[str, Ceiling]) -> Policy:
    values: dict[str, Any] = dict(_UNRESTRICTED)
    decided_by = dict.fromkeys(values, "default")
    for name in Ceiling.model_fields:
        asked = {source: value for source in sources if (value := getattr(sources[source], name)) is not None}
        if name in ("epsilon", "delta") and asked.keys() == {"node.toml"}:
            asked["default"] = values[name]  # node.toml is a ceiling: it never raises a budget
        if asked:
            values[name] = tightest(*asked.values())
            decided_by[name] = next(source for source, value in asked.items() if value == values[name])
    return Policy(**values, decided_by=decided_by)


def tightest(*values: Any) -> Any:
    """The strictest of several values of one setting: for ε and δ, the smallest."""
    return strictest(*values) if isinstance(values[0], str) else min(values)
