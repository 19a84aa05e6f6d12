"""The KnowledgePulse quality score of a trace."""

from kp_proto import quality
from kp_proto.units import Quality, ReasoningTrace

FIRST_NOVELTY = 0.5
"""The novelty of a trace with nothing to be compared with."""


def score(trace: ReasoningTrace, novelty: float) -> None:
    """Write the score and its four parts into the trace's metadata."""
    metadata = trace.metadata
    metadata.quality_score, parts = quality.score(
        metadata.task_domain,
        [step.type for step in trace.steps],
        len({step.tool.name for step in trace.steps if step.tool}),
        novelty=novelty,
        confidence=trace.outcome.confidence,
        success=metadata.success,
    )
    metadata.x_quality = Quality(**parts._asdict())


def rescore(trace: ReasoningTrace) -> None:
    """Score a trace again after its outcome or domain changed. It stays as novel as it was on arrival."""
    parts = trace.metadata.x_quality
    score(trace, parts.novelty if parts else FIRST_NOVELTY)
