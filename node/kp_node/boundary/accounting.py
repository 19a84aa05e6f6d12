"""The privacy arithmetic. Every figure comes from configuration and the plan, never from data (promise 4).

Costs are zCDP's ρ in whole units of 10⁻¹², so that they add up exactly. README.md here has the proof.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Self

from kp_node.base.policy import Policy
from kp_proto.masking import SIGMA

RHO_UNIT = 1e-12

# For gradients, δ pays for turning ρ into ε and for the sampler's finite table. A pattern's threshold needs
# no share: only a unit that has spent nothing gives a pattern, and that takes its whole budget.
CONVERSION_SHARE, SAMPLER_SHARE = 0.99, 0.01


@dataclass(frozen=True)
class RoundCost:
    """What one round costs each conversation, and the largest signal that this buys."""

    rho: int
    noise_sources: int
    clip: float

    @classmethod
    def of(cls, policy: Policy, rounds: int, size: int, *, trusted: int = 0, colluders: int = 0) -> Self:
        rho = lifetime_rho(policy.epsilon, policy.delta) // rounds
        sources = noise_sources(trusted, colluders)
        # Rounding moves the sum by at most ½ in each of `size` places, with the unit and without it.
        return cls(rho, sources, SIGMA * math.sqrt(2 * rho * RHO_UNIT * sources) - math.sqrt(size))


def noise_sources(trusted: int, colluders: int) -> int:
    """The nodes whose noise is in any sum that can be unmasked: this one, and its honest peers."""
    return 1 + max(0, trusted - colluders)


@lru_cache(maxsize=1024)
def lifetime_rho(epsilon: float, delta: float) -> int:
    """The most that a privacy unit may ever spend."""
    affordable, too_much = 0, math.ceil(epsilon / RHO_UNIT)
    while too_much - affordable > 1:
        middle = (affordable + too_much) // 2
        if epsilon_of(middle, delta) <= epsilon:
            affordable = middle
        else:
            too_much = middle
    return affordable


def epsilon_of(rho: int, delta: float) -> float:
    """The ε that has been spent, by OpenDP's conversion."""
    if not rho:
        return 0.0
    sensitivity = math.sqrt(2 * rho * RHO_UNIT)
    return float(_unit_gaussian().map(sensitivity).epsilon(delta * CONVERSION_SHARE))


@cache
def _unit_gaussian() -> Any:
    """A mechanism whose ρ is half its squared sensitivity: OpenDP converts mechanisms, not numbers."""
    from opendp import combinators, domains, measurements, metrics, mod

    mod.enable_features("contrib")
    space = domains.atom_domain(T=float, nan=False), metrics.absolute_distance(T=float)
    return combinators.make_zCDP_to_approxDP(measurements.make_gaussian(*space, scale=1.0))
