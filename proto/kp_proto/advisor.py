"""The shape of an advisor model and of a round's update, on which nodes and the coordinator agree.

Weights are one flat vector: a row for each tool, a row for the risk of failure, then the evidence.
An update has the same rows, then two counts. No feature depends on the tool list, and nothing here on data.
"""

import re
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kp_proto.errors import ProtocolError
from kp_proto.limits import MAX_NAME_LENGTH, MAX_TOOLS, MAX_UPDATE_VALUES, MAX_WEIGHT

DEFAULT_ENCODER = "384-a040f057d34be2042c48918e20082126356d9a7fd8e7af14b3a0711519afc5f1"
"""The id of all-MiniLM-L6-v2's tokenizer and token table."""

DEFAULT_ROUNDS = 40

STATE_FEATURES = 256
"""How many features describe the calls made so far. Twice the encoder's width describe the text."""

COUNT_WEIGHT = 0.1
"""What a unit adds to each count that it is in."""

UNITS, OUTCOMES = -2, -1
"""Where an update counts the units with an example, and those of them with a known outcome."""

EVIDENCE = -1
"""Where the weights record how much signal has gone into them. Only the coordinator reads it."""

Weights = NDArray[np.float32]

_ENCODER_ID = re.compile(r"([1-9][0-9]{0,4})-[0-9a-f]{64}")
_WEIGHT = np.dtype("<f4")
_Number = TypeVar("_Number", bound=np.generic)


@dataclass(frozen=True)
class Shape:
    tools: tuple[str, ...]
    encoder: str

    def __post_init__(self) -> None:
        if not _ENCODER_ID.fullmatch(self.encoder):
            raise ProtocolError("the model's encoder id is not of the form WIDTH-SHA256")
        if not 1 <= len(self.tools) <= MAX_TOOLS:
            raise ProtocolError(f"a model needs 1 to {MAX_TOOLS} tools, not {len(self.tools)}")
        if not all(1 <= len(tool) <= MAX_NAME_LENGTH for tool in self.tools):
            raise ProtocolError(f"the name of a model's tool must have 1 to {MAX_NAME_LENGTH} characters")
        if len(set(self.tools)) < len(self.tools):
            raise ProtocolError("the model lists a tool twice")
        if self.update_size > MAX_UPDATE_VALUES:
            raise ProtocolError(
                f"the model needs {self.update_size} values a round, over the limit of {MAX_UPDATE_VALUES}; "
                "use fewer tools or a narrower encoder"
            )

    @property
    def feature_count(self) -> int:
        return 2 * int(self.encoder.partition("-")[0]) + STATE_FEATURES

    @property
    def weight_count(self) -> int:
        return self._row_values + 1

    @property
    def update_size(self) -> int:
        return self._row_values + 2

    @property
    def _row_values(self) -> int:
        return (len(self.tools) + 1) * self.feature_count

    def rows(self, vector: NDArray[_Number]) -> NDArray[_Number]:
        """A view of weights or of an update as a matrix, with the risk row last."""
        return vector[: self._row_values].reshape(-1, self.feature_count)

    def initial(self) -> Weights:
        return np.zeros(self.weight_count, np.float32)

    def encode(self, weights: Weights) -> bytes:
        return weights.astype(_WEIGHT).tobytes()

    def decode(self, weights: bytes) -> Weights:
        expected = self.weight_count * _WEIGHT.itemsize
        if len(weights) != expected:
            raise ProtocolError(f"the weights have {len(weights)} bytes, not {expected}")
        values = np.frombuffer(weights, _WEIGHT).astype(np.float32)
        if not (np.abs(values) <= MAX_WEIGHT).all():
            raise ProtocolError(f"a weight is not a number between -{MAX_WEIGHT:g} and {MAX_WEIGHT:g}")
        return values

    def carry_over(self, old: "Shape", weights: Weights) -> Weights:
        """Keep what `weights` know of the tools that remain. Nothing survives a change of encoder."""
        carried = self.initial()
        kept = [tool for tool in self.tools if tool in old.tools]
        if old.encoder == self.encoder and kept:
            source = [*map(old.tools.index, kept), -1]
            target = [*map(self.tools.index, kept), -1]
            self.rows(carried)[target] = old.rows(weights)[source]
            carried[EVIDENCE] = weights[EVIDENCE] * len(kept) / len(self.tools)
        return carried
