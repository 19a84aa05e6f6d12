"""The shapes that the calls take."""

from typing import Annotated, Any, Self

import pydantic
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SkipValidation, field_validator

from kp_node.advice.advisor import ModelChoice
from kp_proto.errors import Issue, ValidationError
from kp_proto.levels import Visibility
from kp_proto.limits import (
    DEFAULT_COVERAGE,
    MAX_AGENT_TOOLS,
    MAX_BATCH_UNITS,
    MAX_FEEDBACK_LENGTH,
    MAX_NAME_LENGTH,
    MIN_COVERAGE,
)
from kp_proto.names import NAME_RULE, is_name
from kp_proto.units import Fraction, Step, ToolName


def _checked_name(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"should be {NAME_RULE}")
    return text


SkillName = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(_checked_name)]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @classmethod
    def parse(cls, value: object) -> Self:
        try:
            return cls.model_validate(value)
        except pydantic.ValidationError as error:
            raise ValidationError.from_pydantic(error) from None


class ChatLog(Body):
    """A conversation in a chat format, with the other keys that `kp-node ingest` reads."""

    model_config = ConfigDict(extra="allow")

    messages: list[dict[str, Any]]


class Batch(Body):
    units: list[Any] = Field(max_length=MAX_BATCH_UNITS, description="Knowledge units or chat logs.")


class Vote(Body):
    model_config = ConfigDict(extra="ignore")

    valid: bool
    feedback: str | None = Field(default=None, max_length=MAX_FEEDBACK_LENGTH)


class Question(Body):
    """The conversation so far, as `messages` or `steps`. Under an id, the node holds it for the next time."""

    skill: SkillName | None = Field(default=None, description="By default the key's.")
    messages: SkipValidation[list[dict[str, Any]] | None] = None
    steps: SkipValidation[list[Step] | None] = None
    conversation_id: str | None = Field(
        default=None,
        min_length=1,
        description="By itself, it asks about what the node holds or has stored of this conversation.",
    )
    append: bool = Field(default=False, description="The messages or steps follow those that the node has.")
    cursor: str | None = Field(
        default=None,
        min_length=1,
        description="From the last answer. Appends, or answers 409 if the node's history is not that one.",
    )
    tools: list[ToolName] | None = Field(
        default=None,
        max_length=MAX_AGENT_TOOLS,
        description="All the agent's tools. From then on, answers in this conversation have `offer`.",
    )
    model: ModelChoice = "both"
    coverage: float = Field(default=DEFAULT_COVERAGE, ge=MIN_COVERAGE, le=1)
    limit: int | None = Field(default=None, ge=0, description="How many of `tools` the answer lists.")

    @classmethod
    def parse(cls, value: object) -> Self:
        question = super().parse(value)
        if question.messages is not None and question.steps is not None:
            raise ValidationError.of(Issue("messages", "give either `messages` or `steps`"))
        if question.appends and question.conversation_id is None:
            raise ValidationError.of(Issue("messages", "give the whole history, or a `conversation_id`"))
        if not isinstance(question.items, list):
            raise ValidationError.of(Issue("steps" if question.steps else "messages", "should be a list"))
        return question

    @property
    def items(self) -> list[Any]:
        return next((given for given in (self.messages, self.steps) if given is not None), [])

    @property
    def appends(self) -> bool:
        return self.append or self.cursor is not None or (self.messages is None and self.steps is None)


class OutcomeReport(Body):
    """How a run ended. Name either the trace or its conversation."""

    trace_id: str | None = Field(default=None, min_length=1, description="A unit's id, or an OTel trace id.")
    conversation_id: str | None = Field(default=None, min_length=1)
    success: bool
    confidence: Fraction | None = None


class SkillPost(Body):
    model_config = ConfigDict(extra="ignore")

    skill_md_content: str
    visibility: Visibility = Field(default=Visibility.ORG, strict=False)
    files: dict[str, Any] | None = Field(default=None, description="Refused: a node keeps no bundles.")

    @field_validator("files")
    @classmethod
    def _refuse_a_bundle(cls, files: dict[str, Any] | None) -> None:
        if files:
            raise ValueError(
                "a node keeps a skill's SKILL.md and no other files, so nothing was stored: "
                "send it alone, as with `kp contribute FOLDER/SKILL.md`"
            )


class Refusal(BaseModel):
    error: str
    code: str
    issues: list[Issue] | None = None
    retry_after: int | None = None
