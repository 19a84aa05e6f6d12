"""Knowledge units: ReasoningTrace, ToolCallPattern and ExpertSOP.

Attributes carry their wire names. Input may have any UTC offset, `null` for an optional field and no
`created_at`; output always has the strict form. Unknown keys are kept if they start with `x_`, else dropped.
"""

import hashlib
import re
from datetime import datetime
from typing import Annotated, Any, Final, Literal, Self

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator
from pydantic_core import PydanticCustomError

from kp_proto.clock import timestamp
from kp_proto.errors import Issue, ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.limits import MAX_NAME_LENGTH, MAX_STEPS

CONTEXT: Final = "https://openknowledgepulse.org/schema/v1"
GENERAL_DOMAIN: Final = "general"

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)")


def _in_utc(value: object) -> str:
    if value is None:
        return timestamp()
    text = value.isoformat() if isinstance(value, datetime) else value
    try:
        if isinstance(text, str) and _MOMENT.fullmatch(text):
            return timestamp(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        pass
    raise PydanticCustomError(
        "timestamp", "Input should be a date and time with a UTC offset, such as 2026-03-01T12:00:00Z"
    )


def _whole(value: object) -> object:
    """JSON has one kind of number, so 3.0 is an integer."""
    return int(value) if type(value) is float and value.is_integer() else value


Text = Annotated[str, Field(min_length=1)]
ToolName = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Duration = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0, lt=2**53), BeforeValidator(_whole)]
JsonObject = dict[str, Any]
StepType = Literal["thought", "tool_call", "observation", "error_recovery"]
Role = Literal["system", "user", "assistant"]


class _Part(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="allow", allow_inf_nan=False, serialize_by_alias=True, hide_input_in_errors=True
    )

    @model_validator(mode="after")
    def _keep_only_extensions(self) -> Self:
        if extra := self.__pydantic_extra__:
            for key in [key for key in extra if not key.startswith("x_")]:
                del extra[key]
        return self


class Quality(_Part):
    """The four parts of a trace's quality score."""

    complexity: Fraction
    novelty: Fraction
    tool_diversity: Fraction
    outcome: Fraction


class Metadata(_Part):
    created_at: Annotated[str, BeforeValidator(_in_utc)] = Field(default_factory=timestamp)
    agent_id: str | None = None
    framework: str | None = None
    task_domain: Text
    success: bool
    quality_score: Fraction
    visibility: Annotated[Visibility, Field(strict=False)]
    privacy_level: Annotated[PrivacyLevel, Field(strict=False)]
    validated_by: list[str] | None = None
    x_policy_inherited: bool | None = None
    x_outcome_unknown: bool | None = None
    x_quality: Quality | None = None


# What a node fills in on arrival, and what describes a run without being part of it. Two loads of one record
# may differ in these and still be the same unit.
_NOT_CONTENT: Final[dict[str, Any]] = {
    "x_subject_id": True,
    "x_token_usage": True,
    "x_tool_definitions": True,
    "x_advice_given": True,
    "x_experiment_arm": True,
    "x_call_ids": True,
    "x_conversation_unnamed": True,
    "x_single_call": True,
    "x_budget": True,
    "x_response_id": True,
    "x_previous_response_id": True,
    "source_skill": True,
    "x_skill": True,
    "metadata": {
        "created_at",
        "quality_score",
        "task_domain",
        "privacy_level",
        "visibility",
        "x_policy_inherited",
        "x_quality",
    },
}


class _Unit(_Part):
    context: Literal["https://openknowledgepulse.org/schema/v1"] = Field(default=CONTEXT, alias="@context")

    def to_json(self) -> str:
        """The compact wire form."""
        return self.model_dump_json(exclude_none=True)

    def content_digest(self) -> bytes:
        """A SHA-256 that is equal for two loads of one record, whatever a node has since filled in."""
        content = self.__pydantic_serializer__.to_json(self, exclude=_NOT_CONTENT, exclude_none=True)
        return hashlib.sha256(content).digest()


class Tool(_Part):
    name: ToolName
    mcp_server: str | None = None


class Step(_Part):
    step_id: Count
    type: StepType
    content: str | None = None
    tool: Tool | None = None
    input: JsonObject | None = None
    output_summary: str | None = None
    latency_ms: Duration | None = None
    x_role: Role | None = None
    x_group: int | None = None
    x_result_of: int | None = None
    x_failed: bool | None = None


class Task(_Part):
    objective: Text
    input_schema: JsonObject | None = None


class Outcome(_Part):
    result_summary: str
    confidence: Fraction


class Entity(_Part):
    name: str
    type: str


class Relationship(_Part):
    fact: str
    valid_from: str


class KnowledgeGraphDelta(_Part):
    entities: list[Entity]
    relationships: list[Relationship]


class TokenUsage(_Part):
    """The totals of a run's calls to its model. Cached tokens are part of `input_tokens`."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cached_tokens: Count | None = None
    model_calls: Count | None = None


class ToolDefinition(_Part):
    """A tool that the model was offered."""

    name: ToolName
    description: str | None = None
    parameters: JsonObject | None = None


class AdviceGiven(_Part):
    """A shortlist that the agent was given, when its run had `after_steps` steps."""

    after_steps: Count
    shortlist: list[ToolName]
    offered: list[ToolName] | None = None
    """The tools that the model was then shown, where these were not just the shortlist."""
    tool_count: Count | None = None
    """How many tools the agent has in all."""
    reply_probability: Fraction | None = None


class ExportedBudget(_Part):
    """What an export lets another node spend on a conversation. It can only lower that node's own limits."""

    epsilon: Annotated[float, Field(ge=0)]
    delta: Annotated[float, Field(gt=0)] | None = None
    id: str | None = None
    """The same for all traces that share a budget that is handed over."""


class ReasoningTrace(_Unit):
    """One run of an agent."""

    type: Literal["ReasoningTrace"] = Field(default="ReasoningTrace", alias="@type")
    id: Annotated[str, Field(pattern="^kp:trace:")]
    source_skill: str | None = None
    metadata: Metadata
    task: Task
    steps: Annotated[list[Step], Field(min_length=1, max_length=MAX_STEPS)]
    outcome: Outcome
    knowledge_graph_delta: KnowledgeGraphDelta | None = None
    x_conversation_id: str | None = None
    x_conversation_unnamed: bool | None = None
    """The source named no conversation, so `x_conversation_id` may stand for this record alone."""
    x_single_call: bool | None = None
    """The source is one request to a model and its response, and any earlier turns are that request's."""
    x_call_ids: list[str] | None = None
    """The provider's id for each `tool_call` step, in order, and an empty one where it gave none."""
    x_response_id: str | None = None
    x_previous_response_id: str | None = None
    """With the Responses API, a request may name the response that it continues instead of repeating it."""
    x_budget: ExportedBudget | None = None
    x_subject_id: str | None = None
    """The person, such as a customer, whom the conversation is about."""
    x_token_usage: TokenUsage | None = None
    x_tool_definitions: list[ToolDefinition] | None = None
    x_advice_given: list[AdviceGiven] | None = None
    x_experiment_arm: Literal["advised", "withheld"] | None = None


def _private_metadata() -> Metadata:
    return Metadata(
        task_domain=GENERAL_DOMAIN,
        success=True,
        quality_score=0,
        visibility=Visibility.PRIVATE,
        privacy_level=PrivacyLevel.PRIVATE,
    )


_PrivateIfNull = Annotated[
    Metadata, BeforeValidator(lambda given: _private_metadata() if given is None else given)
]


class TriggerConditions(_Part):
    task_types: Annotated[list[str], Field(min_length=1)]
    required_tools: list[str] | None = None


class ToolTemplate(_Part):
    name: ToolName
    query_template: str | None = None
    input_template: JsonObject | None = None


class SequenceEntry(_Part):
    step: str
    execution: Literal["parallel", "sequential"]
    tools: list[ToolTemplate]
    condition: str | None = None


class Performance(_Part):
    avg_ms: Duration
    success_rate: Fraction
    uses: Count


class ToolCallPattern(_Unit):
    """A sequence of tool calls that has worked for a kind of task."""

    type: Literal["ToolCallPattern"] = Field(default="ToolCallPattern", alias="@type")
    id: Annotated[str, Field(pattern="^kp:pattern:")]
    name: Text
    description: str
    metadata: _PrivateIfNull = Field(default_factory=_private_metadata)
    trigger_conditions: TriggerConditions
    tool_sequence: Annotated[list[SequenceEntry], Field(min_length=1)]
    performance: Performance
    x_skill: str | None = None


class ExpertSource(_Part):
    type: Literal["human_expert"]
    expert_id: str
    credentials: list[str]


class Condition(_Part):
    action: str
    sla_min: float | None = None


class ToolSuggestion(_Part):
    name: ToolName
    when: str


class DecisionNode(_Part):
    step: str
    instruction: str
    criteria: dict[str, str] | None = None
    conditions: dict[str, Condition] | None = None
    tool_suggestions: list[ToolSuggestion] | None = None


class ValidationCase(_Part):
    input: JsonObject
    expected_output: JsonObject


class Validation(_Part):
    test_cases: list[ValidationCase]


class ExpertSOP(_Unit):
    """A standard operating procedure, written by a person."""

    type: Literal["ExpertSOP"] = Field(default="ExpertSOP", alias="@type")
    id: Annotated[str, Field(pattern="^kp:sop:")]
    name: Text
    domain: Text
    metadata: _PrivateIfNull = Field(default_factory=_private_metadata)
    source: ExpertSource
    decision_tree: Annotated[list[DecisionNode], Field(min_length=1)]
    validation: Validation | None = None
    x_skill: str | None = None


Unit = ReasoningTrace | ToolCallPattern | ExpertSOP

_SHAPES: Final[dict[str, type[Unit]]] = {
    shape.__name__: shape for shape in (ReasoningTrace, ToolCallPattern, ExpertSOP)
}
_ANY_UNIT: Final[TypeAdapter[Unit]] = TypeAdapter(Annotated[Unit, Field(discriminator="type")])


def parse_unit(obj: object) -> Unit:
    """Check a parsed JSON value. The ValidationError has an issue for each wrong field."""
    if not isinstance(obj, dict):
        raise ValidationError.of(Issue("", "A unit should be a JSON object"))
    name = obj.get("@type")
    if not isinstance(name, str) or name not in _SHAPES:
        raise ValidationError.of(Issue("@type", f"Input should be one of {', '.join(_SHAPES)}"))
    if "@context" not in obj:
        raise ValidationError.of(Issue("@context", f"Field required, and should be '{CONTEXT}'"))
    try:
        unit = _SHAPES[name].model_validate(obj)
    except pydantic.ValidationError as error:
        raise ValidationError.from_pydantic(error) from None
    # Dropping these like other unknown keys could leave a unit looser than its author meant.
    for key in ("privacy_level", "visibility"):
        if obj.get(key) not in (None, getattr(unit.metadata, key)):
            raise ValidationError.of(Issue(key, f"Contradicts metadata.{key}, which is where it belongs"))
    unit.metadata.x_policy_inherited = None  # a unit's stated privacy holds, whatever else it claims
    return unit


def load_unit(text: str | bytes) -> Unit:
    """Read back what `to_json` wrote, in one pass."""
    try:
        return _ANY_UNIT.validate_json(text)
    except pydantic.ValidationError as error:
        raise ValidationError.from_pydantic(error) from None
