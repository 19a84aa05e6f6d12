"""The KnowledgePulse quality score, from the counts that it is defined on."""

from typing import NamedTuple


class Parts(NamedTuple):
    complexity: float
    novelty: float
    tool_diversity: float
    outcome: float


_DEFAULT_WEIGHTS = Parts(0.25, 0.35, 0.15, 0.25)
_WEIGHTS = {
    "finance": Parts(0.20, 0.25, 0.10, 0.45),
    "code": Parts(0.20, 0.30, 0.30, 0.20),
    "medical": Parts(0.15, 0.20, 0.10, 0.55),
    "customer_service": Parts(0.20, 0.30, 0.20, 0.30),
}


def score(
    domain: str, step_types: list[str], tools: int, *, novelty: float, confidence: float, success: bool
) -> tuple[float, Parts]:
    """The score, and its parts, of a trace with these steps and this many distinct tools."""
    steps, recoveries = len(step_types), step_types.count("error_recovery")
    parts = Parts(
        complexity=min(1.0, len(set(step_types)) / 8 + 0.3 * (recoveries > 0) + steps / 100),
        novelty=novelty,
        tool_diversity=min(1.0, 3 * tools / steps),
        outcome=confidence if success else 0.3 * confidence,
    )
    weights = _WEIGHTS.get(domain, _DEFAULT_WEIGHTS)
    total = sum(part * weight for part, weight in zip(parts, weights, strict=True))
    if step_types == ["thought"]:
        total = 0.1
    if recoveries > 2 and success:
        total = min(1.0, total + 0.1)
    if tools == 1:
        total -= 0.1
    return min(max(total, 0.0), 1.0), parts


def pattern_score(domain: str, success_rate: float) -> float:
    """The score of a tool sequence that many conversations share, from its novelty and outcome alone.

    Complexity and tool diversity measure the reasoning in one trace. A short sequence that works is as useful
    as a long one, so they are left out. Novelty is 1, since repeats merge in the pool.
    """
    weights = _WEIGHTS.get(domain, _DEFAULT_WEIGHTS)
    return (weights.novelty + weights.outcome * success_rate) / (weights.novelty + weights.outcome)
