"""Everything but traces that decides a conversation's features. It is all declared, so it reveals none."""

from dataclasses import dataclass, field
from typing import Self

from kp_node.home import Home
from kp_node.skills.mapping import SkillTools, tools_of
from kp_node.store import excluded_words
from kp_proto.advisor import Shape


@dataclass(frozen=True)
class Recipe:
    tools: SkillTools
    encoder: str
    excluded_words: tuple[str, ...] = field(repr=False)

    @classmethod
    def of(cls, home: Home, skill: str) -> Self:
        return cls(tools_of(home.db, skill), home.encoder_id, excluded_words.read(home.db, skill))

    @property
    def skill(self) -> str:
        return self.tools.skill

    @property
    def shape(self) -> Shape:
        return Shape(self.tools.model_names, self.encoder)
