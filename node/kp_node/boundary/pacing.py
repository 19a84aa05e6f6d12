"""When a reply may leave, so that its time says little about the traces behind it (promise 4).

Work on traces is made to seem to last one of a few fixed durations, each half as long again as the one
before. One conversation shows only where it carries the work from one duration to the next.
"""

import math
import time

_STEP = 1.5
_HEADROOM = 1.3  # with _STEP, this keeps a round under twice its unpadded time

_OFFER_SECONDS = 0.1
_ROUND_SECONDS = 0.025
_RELEASE_SECONDS = 0.25
_PREPARATION_SECONDS = 1.0


def padded(seconds: float, shortest: float) -> float:
    return shortest * _STEP ** math.ceil(math.log(max(seconds / shortest, 1), _STEP))


def offer_due(asked_at: float) -> float:
    """An offer reads no trace, but may share the processor with a task that does."""
    return asked_at + padded(time.monotonic() - asked_at, _OFFER_SECONDS)


def preparation_due(began_at: float) -> float:
    """A coordinator can have features made afresh, by changing a model, and must not be able to time that."""
    return began_at + padded(time.monotonic() - began_at, _PREPARATION_SECONDS)


def release_due(began_at: float) -> float:
    return began_at + padded(time.monotonic() - began_at, _RELEASE_SECONDS)


class RoundPace:
    """The pace of one cycle.

    It stays well above the fastest round. If each round were padded alone, how often one ran over to the next
    duration would measure the work finely.
    """

    def __init__(self) -> None:
        self._fastest = math.inf

    def due(self, began_at: float) -> float:
        taken = time.monotonic() - began_at
        self._fastest = min(self._fastest, taken)
        return began_at + padded(max(taken, _HEADROOM * self._fastest), _ROUND_SECONDS)


def wait_until(due: float) -> None:
    time.sleep(max(0, due - time.monotonic()))
