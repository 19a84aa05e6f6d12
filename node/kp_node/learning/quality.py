"""The KnowledgePulse quality score of a trace."""

from kp_proto.units import Quality, ReasoningTrace

FIRST_NOVELTY = 0.5
"""The novelty of a trace with nothing to be compared with."""

# Complexity, novelty, tool diversity, outcome.
_DEFAULT_WEIGHTS = (0.25, 0.35, 0.15, 0.25)
_WEIGHTS = {
    "finance": (0.20, 0.25, 0.10, 0.45),
    "code": (0.20, 0.30, 0.30, 0.20),
    "medical": (0.15, 0.20, 0.10, 0.55),
    "customer_service": (0.20, 0.30, 0.20, 0.30),
}


def score(trace: ReasoningTrace, novelty: float) -> None:
    """Write the score and its four parts into the trace's metadata."""
    metadata = trace.metadata
    types = [step.type for step in trace.steps]
    recoveries = types.count("error_recovery")
    tools = len({step.tool.name for step in trace.steps if step.tool})
    parts = Quality(
        complexity=min(1.0, len(set(types)) / 8 + (0.3 if recoveries else 0) + len(types) / 100),
        novelty=novelty,
        tool_diversity=min(1.0, 3 * tools / len(types)),
        outcome=trace.outcome.confidence * (1.0 if metadata.success else 0.3),
    )
    values = (parts.complexity, parts.novelty, parts.tool_diversity, parts.outcome)
    weights = _WEIGHTS.get(metadata.task_domain, _DEFAULT_WEIGHTS)
    total = sum(value * weight for value, weight in zip(values, weights, strict=True))
    if types == ["thought"]:
        total = 0.1
    if recoveries > 2 and metadata.success:
        total = min(1.0, total + 0.1)
    if tools == 1:
        total -= 0.1
    metadata.quality_score, metadata.x_quality = min(1.0, max(0.0, total)), parts


def rescore(trace: ReasoningTrace) -> None:
    """Score a trace again after its outcome or domain changed. It stays as novel as it was on arrival."""
    parts = trace.metadata.x_quality
    score(trace, parts.novelty if parts else FIRST_NOVELTY)
