"""Reading a request's JSON, and the shapes that the calls take."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, Self, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, Field, SkipValidation
from starlette.requests import Request

from kp_node.advice.advisor import ModelChoice
from kp_node.api.errors import UnavailableError
from kp_node.intake.json_text import decode
from kp_proto.errors import Issue, ValidationError
from kp_proto.levels import Visibility
from kp_proto.limits import (
    DEFAULT_COVERAGE,
    KIB,
    MAX_BATCH_UNITS,
    MAX_BODY_SECONDS,
    MAX_FEEDBACK_LENGTH,
    MAX_NAME_LENGTH,
    MAX_NESTING,
    MAX_STEPS,
    MIN_COVERAGE,
)
from kp_proto.units import Fraction, Step

_SMALL_BODY = 64 * KIB

T = TypeVar("T")
SkillName = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f]*$")]


async def read_json(request: Request, shape: Callable[[Any], T], wrapping: int = 0) -> T:
    """The body, as `shape` makes it. `wrapping` is how many levels lie around a record in it."""
    try:
        async with asyncio.timeout(MAX_BODY_SECONDS):
            body = await request.body()
    except TimeoutError:
        raise UnavailableError(f"the body did not arrive within {MAX_BODY_SECONDS} s") from None

    def read() -> T:
        try:
            text = body.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValidationError.of(Issue("", f"the body is not UTF-8 at byte {error.start}")) from None
        return shape(decode(text, MAX_NESTING + wrapping))

    # A small body is read sooner than a thread is woken; a large one must not hold up other requests.
    return read() if len(body) <= _SMALL_BODY else await asyncio.to_thread(read)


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
    """The run so far, as either `messages` or `steps`."""

    skill: SkillName | None = Field(default=None, description="By default the key's.")
    messages: SkipValidation[list[dict[str, Any]] | None] = None
    steps: list[Step] | None = Field(default=None, max_length=MAX_STEPS)
    model: ModelChoice = "both"
    coverage: float = Field(default=DEFAULT_COVERAGE, ge=MIN_COVERAGE, le=1)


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


def takes(*shapes: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI description of a body that a route reads with `read_json`."""
    choices = [{"$ref": f"#/components/schemas/{shape.__name__}"} for shape in shapes]
    schema = choices[0] if len(choices) == 1 else {"anyOf": choices}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def parameter(name: str, place: str, description: str) -> dict[str, Any]:
    """The OpenAPI description of an optional text that a route reads itself."""
    schema = {"type": "string", "description": description}
    return {"name": name, "in": place, "required": False, "schema": schema}
