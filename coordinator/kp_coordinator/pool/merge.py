"""Members' figures for one pattern, merged so that none of them can swamp the rest. No I/O."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

from kp_proto.limits import MAX_LONE_USES
from kp_proto.wire.pool_pb2 import Pattern

_MOST_USES = 2**32 - 1  # what the wire holds
_SLOWEST_TO_MEDIAN = 4
_NEVER_SLOW_MS = 1000


class Part(NamedTuple):
    """One member's totals. They add up, so many releases weigh the same as one of their joint size."""

    domain: str = ""
    uses: int = 0
    rated_uses: int = 0
    successes: float = 0
    timed_uses: int = 0
    total_ms: float = 0

    @classmethod
    def of(cls, domain: str, pattern: Pattern) -> Self:
        rated, timed = (pattern.uses * pattern.HasField(name) for name in ("success_rate", "average_ms"))
        return cls(
            domain, pattern.uses, rated, rated * pattern.success_rate, timed, timed * pattern.average_ms
        )

    @property
    def success_rate(self) -> float | None:
        return self.successes / self.rated_uses if 2 * self.rated_uses > self.uses else None

    @property
    def average_ms(self) -> float | None:
        return self.total_ms / self.timed_uses if 2 * self.timed_uses > self.uses else None


def merge(parts: Sequence[Part]) -> Pattern:
    """The merged figures, in a pattern with no stages."""
    total = sum(part.uses for part in parts)
    # The floor keeps a member with a handful of uses from dragging a larger one down to its own size.
    weights = [min(part.uses, max(MAX_LONE_USES, total - part.uses)) for part in parts]
    rate = _mean([part.success_rate for part in parts], weights)
    duration = _mean(_without_extremes([part.average_ms for part in parts]), weights)
    return Pattern(
        uses=min(sum(weights), _MOST_USES),
        success_rate=None if rate is None else round(rate, 3),
        average_ms=None if duration is None else round(duration),
    )


def common_domain(parts: Sequence[Part]) -> str:
    """The domain that most members give. In a tie, the earliest part's."""
    return Counter(part.domain for part in parts).most_common(1)[0][0]


def _mean(values: list[float | None], weights: list[int]) -> float | None:
    """Unknown, unless those who know outweigh the rest, or weigh the same and outnumber them."""
    known = [(value, weight) for value, weight in zip(values, weights, strict=True) if value is not None]
    known_weight = sum(weight for _, weight in known)
    if (2 * known_weight, 2 * len(known)) <= (sum(weights), len(values)):
        return None
    return sum(value * weight for value, weight in known) / known_weight


def _without_extremes(durations: list[float | None]) -> list[float | None]:
    """Even a small weight moves a mean far, with a long enough duration. It takes three to tell which."""
    known = [duration for duration in durations if duration is not None]
    if len(known) < 3:
        return durations
    longest = max(_SLOWEST_TO_MEDIAN * statistics.median(known), _NEVER_SLOW_MS)
    return [None if duration is None else min(duration, longest) for duration in durations]
