"""Discrete Gaussian noise at the protocol's one scale, drawn from the system's generator.

A draw is a uniform 128-bit number, looked up in the cumulative table of |x|, and a sign. The table
stops at 13σ and rounds to 128 bits, so a draw is within SAMPLER_DISTANCE of the true distribution.
"""

import secrets
from array import array
from functools import cache

import mpmath
import numpy as np
from numpy.typing import NDArray

from kp_proto.masking import SIGMA

_LENGTH = 13 * SIGMA
_WORKING_BITS = 256
_TABLE_BITS = 128

SAMPLER_DISTANCE = 3e-33
"""In total variation: 2⁻¹²⁸ for each entry of the table, and 2e-38 for the tails."""


def draw(count: int) -> NDArray[np.int64]:
    uniform = np.frombuffer(secrets.token_bytes(8 * count), np.uint64)
    signs = np.unpackbits(np.frombuffer(secrets.token_bytes(count // 8 + 1), np.uint8), count=count)
    return magnitudes(uniform) * (1 - 2 * signs.astype(np.int64))


def magnitudes(uniform: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Look up the upper 64 bits of each draw. The lower 64 matter, and are drawn, only on a tie."""
    upper, lower = table()
    order = np.argsort(uniform)  # a search in order stays in the processor's cache
    found = np.empty(len(uniform), np.int64)
    found[order] = np.searchsorted(upper, uniform[order])
    for index in np.flatnonzero(upper[found] == uniform):
        tied = lower[found[index] : np.searchsorted(upper, uniform[index], side="right")]
        found[index] += np.searchsorted(tied, np.uint64(secrets.randbits(64)), side="right")
    return found


@cache
def table() -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """The upper and lower halves of ⌊2¹²⁸ · P(|x| ≤ k)⌋ for every k."""
    with mpmath.workprec(2 * _WORKING_BITS):
        one = mpmath.mpf(2) ** _WORKING_BITS
        # The normaliser of the discrete Gaussian is σ√(2π), to within a factor of 1 + 3·exp(−2π²σ²).
        mass = int(one / (SIGMA * mpmath.sqrt(2 * mpmath.pi)))
        ratio = int(one * mpmath.exp(mpmath.mpf(-1) / (2 * SIGMA**2)))
    step = ratio * ratio >> _WORKING_BITS
    upper, lower, total = array("Q"), array("Q"), mass
    for _ in range(_LENGTH):
        entry = total >> _WORKING_BITS - _TABLE_BITS
        upper.append(entry >> 64)
        lower.append(entry & 2**64 - 1)
        mass = mass * ratio >> _WORKING_BITS  # P(k + 1) = P(k) · exp(−(2k + 1) / 2σ²)
        ratio = ratio * step >> _WORKING_BITS
        total += 2 * mass
    return np.frombuffer(upper, np.uint64), np.frombuffer(lower, np.uint64)
