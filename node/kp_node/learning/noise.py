"""Discrete Gaussian noise at the protocol's one scale, drawn from the system's generator.

A draw is a uniform 128-bit number, looked up in the cumulative table of |x|, and a sign. The table
stops at 13σ and rounds to 128 bits, so a draw is within SAMPLER_DISTANCE of the true distribution.
"""

import secrets
from collections.abc import Iterator
from decimal import Decimal, localcontext
from functools import cache
from itertools import chain, takewhile

import numpy as np
from numpy.typing import NDArray

from kp_proto.masking import SIGMA

_LENGTH = 13 * SIGMA
_WORKING_BITS = 256
_TABLE_BITS = 128
_ALL_ONES = 2**64 - 1
_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459230781640629")

SAMPLER_DISTANCE = 3e-33
"""In total variation: 2⁻¹²⁸ for each entry of the table, and 2e-38 for the tails."""


def draw(count: int) -> NDArray[np.int64]:
    uniform = np.frombuffer(secrets.token_bytes(8 * count), np.uint64)
    signs = np.unpackbits(np.frombuffer(secrets.token_bytes(count // 8 + 1), np.uint8), count=count)
    return magnitudes(uniform) * (1 - 2 * signs.astype(np.int64))


def magnitudes(uniform: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Look up the upper 64 bits of each draw. The lower 64 matter, and are drawn, only on a tie."""
    upper = table()
    order = np.argsort(uniform)  # a search in order stays in the processor's cache
    found = np.empty(len(uniform), np.int64)
    found[order] = np.searchsorted(upper, uniform[order])
    for index in np.flatnonzero(upper[found] == uniform):  # once in 3·10¹³ draws
        whole = int(uniform[index]) << 64 | secrets.randbits(64)
        found[index] = sum(entry <= whole for entry in cumulative())
    return found


@cache
def table() -> NDArray[np.uint64]:
    """The upper halves of the cumulative table, as far as the first that is all ones."""
    halves = takewhile(lambda half: half < _ALL_ONES, (entry >> 64 for entry in cumulative()))
    return np.fromiter(chain(halves, [_ALL_ONES]), np.uint64)


def cumulative() -> Iterator[int]:
    """⌊2¹²⁸ · P(|x| ≤ k)⌋ for every k."""
    with localcontext(prec=100):
        one = Decimal(2) ** _WORKING_BITS
        # The normaliser of the discrete Gaussian is σ√(2π), to within a factor of 1 + 3·exp(−2π²σ²).
        mass = int(one / (SIGMA * (2 * _PI).sqrt()))
        ratio = int(one * (Decimal(-1) / (2 * SIGMA**2)).exp())
    step, total = ratio * ratio >> _WORKING_BITS, mass
    for _ in range(_LENGTH):
        yield total >> _WORKING_BITS - _TABLE_BITS
        mass = mass * ratio >> _WORKING_BITS  # P(k + 1) = P(k) · exp(−(2k + 1) / 2σ²)
        ratio = ratio * step >> _WORKING_BITS
        total += 2 * mass
