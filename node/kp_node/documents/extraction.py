"""What an extractor gives, and the ExpertSOP that it becomes."""

from collections import Counter

import pydantic
from pydantic import BaseModel, ConfigDict, Field

from kp_proto.errors import ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.units import DecisionNode, ExpertSOP, ExpertSource, Fraction, Metadata, Text


class ExtractionResult(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    name: Text
    domain: Text
    description: str
    decision_tree: list[DecisionNode] = Field(min_length=1)
    confidence: Fraction
    warnings: list[str] = Field(default_factory=list)


def to_sop(result: ExtractionResult, id: str) -> ExpertSOP:
    """A private SOP. It names no expert: a file's author is whoever first saved its template."""
    try:
        return ExpertSOP(
            id=id,
            name=result.name,
            domain=result.domain,
            metadata=Metadata(
                task_domain=result.domain,
                success=True,
                quality_score=result.confidence,
                visibility=Visibility.PRIVATE,
                privacy_level=PrivacyLevel.PRIVATE,
            ),
            source=ExpertSource(type="human_expert", expert_id="unknown", credentials=[]),
            decision_tree=[node.model_copy(deep=True) for node in result.decision_tree],
        )
    except pydantic.ValidationError as error:
        raise ValidationError.from_pydantic(error) from None


def unique(name: str, taken: Counter[str]) -> str:
    """A repeated name becomes "name (2)", so that neither entry is lost."""
    free = name
    while taken[free]:
        taken[name] += 1
        free = f"{name} ({taken[name]})"
    taken[free] += 1
    return free
