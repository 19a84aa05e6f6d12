"""A skill's own tools, those of the shared model of the same name, and the mapping between them.

All of it comes from declared definitions and the operator's choices, never from traces. So whether a node
joins a cycle tells nothing about its traces, and a tool that was not declared cannot shape what leaves.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from math import ceil
from shlex import quote
from weakref import WeakKeyDictionary

from kp_node.skills.same_names import match_names
from kp_node.store import models, skills, tools
from kp_proto.tools import Tool
from kp_runtime.database import Database

# The share of the shorter tool list that must be mapped for a cycle to be worth its budget. More is asked
# before an operator has looked, since the rest may only be waiting for their review.
_NEEDED_UNREVIEWED, _NEEDED_REVIEWED = 0.5, 0.25


@dataclass(frozen=True)
class SkillTools:
    skill: str
    own: tuple[Tool, ...]
    """From tools.json, or else the bare names in `allowed-tools`. Empty if the skill declares none."""
    model: tuple[Tool, ...]
    """The shared model's, in the order of its next plan. Empty if the node knows no such model."""
    chosen: Mapping[str, str | None]
    """The operator's choices, which go before any match by name. None keeps a tool out."""
    agreed: frozenset[str]
    """The model's tool names when the node first saw it, or when an operator last accepted it."""
    reviewed: bool
    revision: str
    """Changes whenever any of the above does. Whatever is computed from them can be cached under it."""

    @cached_property
    def own_names(self) -> tuple[str, ...]:
        return tuple(tool.name for tool in self.own)

    @cached_property
    def model_names(self) -> tuple[str, ...]:
        return tuple(tool.name for tool in self.model)

    @cached_property
    def mapping(self) -> dict[str, str]:
        """Own name to the model's name, for the own tools that have one. Several may share one."""
        return self.mapping_to(self.model_names)

    @cached_property
    def own_name_of(self) -> dict[str, str]:
        """For each mapped tool of the model, the first own tool that is mapped to it."""
        return {shared: own for own, shared in reversed(self.mapping.items())}

    def mapping_to(self, shared: Collection[str]) -> dict[str, str]:
        """The mapping for a trained version of the model, whose tools may differ from the next plan's."""
        found: dict[str, str | None] = {**match_names(self.own_names, shared)}
        known = {None, *shared}
        found |= {name: target for name, target in self.chosen.items() if target in known}
        return {name: target for name in self.own_names if (target := found.get(name)) is not None}

    @cached_property
    def unaccepted(self) -> tuple[str, ...]:
        """Tools that the coordinator has added to the model, and that this skill does not declare."""
        known = self.agreed.union(self.mapping.values())
        return tuple(name for name in self.model_names if name not in known)

    @cached_property
    def problem(self) -> str | None:
        """Why the node would decline a cycle of this model, with the remedy. None if it has accepted it."""
        accept = f"`kp-node tools accept {quote(self.skill)}`"
        review = f"review `kp-node tools list {quote(self.skill)}`, then run {accept}"
        if not self.model:
            return f"no shared model named {self.skill!r} has reached this node: see `kp-node models list`"
        if not self.own:
            return (
                "the skill declares no tools: put a tools.json beside its SKILL.md and add it again, "
                f"or take the model's tools as your own with {accept}"
            )
        if self.unaccepted:
            return f"the model has gained tools ({len(self.unaccepted)}) since it was accepted: {review}"
        share = _NEEDED_REVIEWED if self.reviewed else _NEEDED_UNREVIEWED
        needed = ceil(share * min(len(self.own), len(self.model)))
        if len(self.mapping) < needed:
            remedy = "map more with `kp-node tools map`" if self.reviewed else review
            return (
                f"only {len(self.mapping)} of the skill's {len(self.own)} tools are mapped to the model's, "
                f"and {needed} are needed: {remedy}"
            )
        return None

    @property
    def uses_model_names(self) -> bool:
        """Whether patterns are in the model's names, so that they merge with other members'.

        Once an operator has accepted a mapping they always are. Otherwise a coordinator could learn the
        mapping by changing its model, and comparing the patterns before and after.
        """
        return self.reviewed or self.problem is None

    @cached_property
    def pattern_names(self) -> dict[str, str]:
        """The name under which each own tool may stand in a released pattern. Other tools are dropped."""
        return self.mapping if self.uses_model_names else {name: name for name in self.own_names}


_cache: WeakKeyDictionary[Database, dict[str, tuple[tools.Sources, SkillTools]]] = WeakKeyDictionary()


def tools_of(db: Database, skill: str) -> SkillTools:
    """As they are now, whether or not the skill is installed. While nothing changes, this is one query."""
    cached = _cache.setdefault(db, {})
    if (held := cached.get(skill)) and held[0] == tools.sources(db, skill):
        return held[1]
    with db.snapshot():
        sources = tools.sources(db, skill)
        found = _read(db, skill, sources)
    if found.own or found.model:
        cached[skill] = sources, found
    return found


def _read(db: Database, skill: str, sources: tools.Sources) -> SkillTools:
    own = tools.read_own(db, skill)
    if own is None:
        own = tuple(map(Tool, skills.parse(sources.skill_md).tool_names)) if sources.skill_md else ()
    model: tuple[Tool, ...] = ()
    if definition := tools.read_model(db, skill):
        model = definition[1]
    elif trained := models.read_shared(db, skill):
        model = tuple(map(Tool, trained.tools))
    agreed = json.loads(sources.agreed_tools) if sources.agreed_tools else [tool.name for tool in model]
    # Neither a new version of the weights nor a change of privacy settings is a change of tools.
    parts = (
        sources.own_digest or [tool.name for tool in own],
        sources.model_digest or [tool.name for tool in model],
        *(agreed, sources.reviewed, sources.matches),
    )
    revision = sha256(repr(parts).encode()).hexdigest()[:32]
    chosen = json.loads(sources.matches or "{}")
    return SkillTools(skill, own, model, chosen, frozenset(agreed), bool(sources.reviewed), revision)
