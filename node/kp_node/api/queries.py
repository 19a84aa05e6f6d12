"""The query strings of the calls that list things."""

from pydantic import BaseModel, Field

from kp_node.search import Query
from kp_node.search.query import Mode
from kp_proto.limits import MAX_PAGE_ITEMS, MAX_SEARCH_BYTES


class Listing(BaseModel):
    q: str = Field(default="", description="What to look for.")
    domain: str | None = None
    min_quality: float | None = Field(default=None, ge=0, le=1)
    limit: int = Field(default=20, ge=0, description=f"At most {MAX_PAGE_ITEMS} are given.")
    offset: int = Field(default=0, ge=0, lt=2**31)

    @property
    def page_size(self) -> int:
        return min(self.limit, MAX_PAGE_ITEMS)


class UnitSearch(Listing):
    mode: Mode = "both"
    types: str = Field(default="", description="ReasoningTrace, ToolCallPattern or ExpertSOP, with commas.")
    skill: str | None = None

    def query(self) -> Query:
        return Query(
            text=self.q,
            mode=self.mode,
            domain=self.domain or None,
            types=split_commas(self.types),
            skill=self.skill or None,
            min_quality=self.min_quality,
            limit=self.page_size,
            offset=self.offset,
            size=MAX_SEARCH_BYTES,
        )


class SkillSearch(Listing):
    tags: str = Field(default="", description="Tags with commas; a skill needs one of them.")


def split_commas(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
