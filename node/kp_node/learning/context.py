"""What an agent has seen and done so far, as the advisor's features.

Training and advice both come through here, so they see a history the same way. The features are part of the
protocol: every node must compute the same ones.
"""

import hashlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kp_node.learning.encoder import Encoder, unit_length
from kp_proto.advisor import STATE_FEATURES
from kp_proto.units import Step

Vector = NDArray[np.float32]

DECAY = 0.8


class Context:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._dialogue = np.zeros(encoder.width, np.float32)
        self._last: set[str] = set()
        self._before = ""
        self._used: set[str] = set()
        self._group: int | None = None
        self._failed = False

    def hear(self, text: str) -> None:
        """Take in a turn of the dialogue."""
        self._dialogue = np.float32(DECAY) * self._dialogue + self._encoder.embed([text])[0]

    def add(self, step: Step) -> None:
        if step.tool is not None and step.type == "tool_call":
            if step.x_group is None or step.x_group != self._group:
                self._before, self._last, self._failed = _key(self._last), set(), False
            self._group = step.x_group
            self._last.add(step.tool.name)
            self._used.add(step.tool.name)
        elif step.content and (step.x_role == "user" or (step.type == "thought" and step.x_group is None)):
            self.hear(step.content)
        self._failed |= bool(step.x_failed) or step.type == "error_recovery"

    def features(self) -> Vector:
        """A vector of unit length."""
        dialogue, last = unit_length(self._dialogue), _key(self._last)
        state = 0.4 * _code(f"last {last}") + 0.2 * _code(f"before {self._before}")
        if self._used:
            state += 0.3 * unit_length(np.sum([_code(f"used {tool}") for tool in sorted(self._used)], axis=0))
        if self._failed:
            state += 0.2 * _code("failed")
        keyed = 0.7 * dialogue * _signs(f"after {last}", len(dialogue))
        return unit_length(np.concatenate([dialogue, keyed, state], dtype=np.float32))


def _key(tools: set[str]) -> str:
    return "\n".join(sorted(tools))


def _code(name: str) -> Vector:
    """A direction of unit length, nearly at right angles to that of any other name."""
    return _signs(name, STATE_FEATURES) * np.float32(STATE_FEATURES**-0.5)


@lru_cache(maxsize=2048)
def _signs(name: str, count: int) -> Vector:
    stream = hashlib.shake_128(name.encode(errors="replace")).digest(count)
    return np.where(np.frombuffer(stream, np.uint8) & 1, np.float32(1), np.float32(-1))
